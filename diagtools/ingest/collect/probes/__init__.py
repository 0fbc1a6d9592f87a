"""Questions that may hang or crash, each asked in a child. `run_probe.py` loads them by path."""
