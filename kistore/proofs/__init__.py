"""Files that are checked with a key alone: no store, no network, no LMDB."""
