"""See what fills a coding agent's context window, and approve how it is compacted."""
