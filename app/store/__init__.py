"""Everything on disk that is not a transcript's content."""
