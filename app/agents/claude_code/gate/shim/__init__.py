"""The files of the plugin that runs inside Claude Code."""
