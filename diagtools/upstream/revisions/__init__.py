"""Commits, pull requests, patches and checkouts: finding them, and making a folder that a replay can run."""
