"""What is known of a failing run, as frozen data. Standard library only."""
