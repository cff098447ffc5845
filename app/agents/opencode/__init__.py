"""OpenCode 2, whose sessions are rows in one SQLite database."""
