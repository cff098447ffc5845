"""What the agents' readers share: JSON Lines by offset, a linear log, Anthropic blocks, images."""
