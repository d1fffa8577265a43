"""A store over HTTP, read-only."""
