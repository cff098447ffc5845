"""What fills contexts across sessions, and what to change."""
