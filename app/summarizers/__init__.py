"""Ways to write a checkpoint: locally, through the API, or through the client."""
