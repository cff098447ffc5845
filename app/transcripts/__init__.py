"""What the agents' readers share: the engine for JSON Lines, Anthropic blocks, and tables of tools."""
