"""Each job timed beside a peer that does the same work. Run with `make bench`."""
