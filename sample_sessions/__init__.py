"""Synthetic Claude Code sessions for the demo, written by scripts/make_samples.py."""

from pathlib import Path

NAMES = ("ratelimit", "overnight", "checkout", "queues", "orders-zh")
FOLDER: Path = Path(__file__).parent
