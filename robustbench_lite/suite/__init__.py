"""Suite files: reading, validating and expanding them."""
