"""ctxvet's own data on disk."""
