"""The Textual app and its screens: they turn domain values into widget values."""
