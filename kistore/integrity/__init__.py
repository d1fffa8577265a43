"""`verify` and `reindex`: check a store against its signed logs, and rebuild what they imply."""
