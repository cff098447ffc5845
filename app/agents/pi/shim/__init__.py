"""The extension that pi loads. It is copied as it is."""
