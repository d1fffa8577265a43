"""Answers questions about a store. Each answer is read from the indexes, inside a snapshot."""
