"""Search and read all that a session has held, whatever compactions took from it."""
