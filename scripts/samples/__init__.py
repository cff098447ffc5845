"""The stories behind the sample sessions, and the builder that writes them as transcripts."""
