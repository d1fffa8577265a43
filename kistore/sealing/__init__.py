"""Making seals, auditing them, and proving ranks from them."""
