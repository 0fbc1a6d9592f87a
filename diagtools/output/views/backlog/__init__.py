"""Many reports, by their next action."""
