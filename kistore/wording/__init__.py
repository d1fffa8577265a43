"""Results as words and as JSON, the same on a terminal and on a page. Pure."""
