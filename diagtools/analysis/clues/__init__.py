"""What we can learn from a crash that no rule matches, and what to ask next."""
