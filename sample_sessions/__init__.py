"""Synthetic sessions for the demo, made by scripts/make_samples.py."""
