"""Copies data out of a store: runs as manifests, a bundle or a table, and artifacts as files."""
