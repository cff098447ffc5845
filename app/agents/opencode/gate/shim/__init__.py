"""The files of the plugin that runs inside OpenCode."""
