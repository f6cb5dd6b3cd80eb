"""What is kept on disk: the cache and stored runs."""
