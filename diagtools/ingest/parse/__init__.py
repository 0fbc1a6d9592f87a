"""Text to facts, one file a format."""
