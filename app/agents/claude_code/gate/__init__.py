"""The Claude Code plugin that holds compaction for approval, and its Python side."""
