"""What several rules or reproducers share."""
