"""The files that benchmark tools write: one module for each, behind the table in `formats`."""
