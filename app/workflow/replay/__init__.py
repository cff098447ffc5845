"""Replay an open session under policies."""
