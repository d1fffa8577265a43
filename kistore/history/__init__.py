"""Results over commits: their order, their series, the changes in them, and the gate."""
