"""Find, open and follow sessions."""
