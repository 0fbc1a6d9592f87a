"""Compare a report's settings with those that its release has."""
