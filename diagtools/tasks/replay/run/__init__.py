"""One run of the engine: its job, what it reports, and the outcome that this comes to."""
