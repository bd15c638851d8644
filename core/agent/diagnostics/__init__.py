"""What language servers make of an edit. Only `client` imports pygls, which is slow to load."""
