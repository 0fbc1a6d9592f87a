"""Small helpers that know nothing of engines or reports."""
