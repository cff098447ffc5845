"""The ways to make room in a context, behind one interface."""
