"""A store over HTTP, read-only: the files of a mirror, and pages for people."""
