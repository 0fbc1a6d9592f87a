"""Start a failure of one's own."""
