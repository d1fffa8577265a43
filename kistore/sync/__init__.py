"""Mirrors: publishing logs as static files, and pulling them without trusting the host."""
