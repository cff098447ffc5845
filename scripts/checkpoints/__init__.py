"""Trains the scorers behind a local checkpoint, and measures checkpoints on the corpus."""
