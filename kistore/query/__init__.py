"""Questions to a store. Each is answered from the indexes, inside one snapshot."""
