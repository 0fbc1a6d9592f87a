"""Build and update the index of a project's history."""
