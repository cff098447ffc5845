"""Items, calls and contexts, the same for every format. No I/O."""
