"""Writes an approved context as a new session, which resumes as its original would."""
