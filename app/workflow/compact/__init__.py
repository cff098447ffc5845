"""Preview, draft, approve and undo."""
