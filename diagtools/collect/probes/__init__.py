"""Questions that may hang or crash, each asked in a child. `run.py` loads them by path."""
