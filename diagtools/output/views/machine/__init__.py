"""Snapshots, checks, comparisons and timings of machines."""
