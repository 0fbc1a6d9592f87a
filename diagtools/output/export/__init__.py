"""The files that `-o` writes."""
