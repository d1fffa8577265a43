"""Mirrors: publishing logs as static files, and pulling them back without trusting any."""
