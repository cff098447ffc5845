"""Open, preview, draft, approve, undo: the one path that commands, screens and the gate share."""
