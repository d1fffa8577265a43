"""The kinds of manifest, how they are validated and digested, and their labels."""
