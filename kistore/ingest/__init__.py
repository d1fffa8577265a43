"""`add`: from sources to batches, and from batches to the log."""
