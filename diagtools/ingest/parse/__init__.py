"""Text to facts. `whole_report` puts the readers of the subfolders together."""
