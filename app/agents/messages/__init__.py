"""Lists of Anthropic API messages, as an agent loop of one's own keeps them."""
