"""The parts of the inspector. Each is given the state, draws it, and posts messages."""
