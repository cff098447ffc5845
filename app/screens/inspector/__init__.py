"""The main screen, built up in three layers: browsing, the micro-compact workbench, and the live session."""
