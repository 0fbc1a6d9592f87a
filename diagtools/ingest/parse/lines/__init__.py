"""A pasted text as clean lines, oldest first."""
