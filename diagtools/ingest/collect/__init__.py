"""This machine to facts, one file for each source."""
