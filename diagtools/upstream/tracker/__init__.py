"""The local index of a project's history: its commits, pull requests and issues."""
