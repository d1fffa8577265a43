"""Transparency-log formats: Merkle trees, signed notes, checkpoints and entries. No storage."""
