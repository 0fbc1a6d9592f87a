"""What a known failure declares, and how its rule becomes a finding."""
