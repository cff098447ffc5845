"""Replays of a session under a policy, and the comparison of policies."""

from .screen import ReplayScreen as ReplayScreen
