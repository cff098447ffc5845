"""Reviewing a checkpoint before it is approved."""
