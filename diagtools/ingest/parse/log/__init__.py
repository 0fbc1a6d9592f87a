"""What an engine printed: its errors, stacks, settings and start-up values."""
