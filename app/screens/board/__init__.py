"""The home screen: every session, and what they add up to."""
