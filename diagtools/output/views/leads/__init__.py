"""What a search of upstream's history has found."""
