"""Describe, check and compare machines."""
