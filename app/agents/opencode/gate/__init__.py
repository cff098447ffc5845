"""OpenCode's gate: a plugin that holds a compaction, and puts the approved context in its place."""
