"""What a crash says of itself when no rule knows it, and what to ask next."""
