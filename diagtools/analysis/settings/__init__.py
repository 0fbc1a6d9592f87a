"""A report's settings against those that its release has."""
