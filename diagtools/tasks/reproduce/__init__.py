"""Run a failure's scenario in a child, under a time limit, and say what happened."""
