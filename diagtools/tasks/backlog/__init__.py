"""Triage many reports at once, and group the duplicates."""
