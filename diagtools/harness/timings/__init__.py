"""What each timing runs, in a child that has torch."""
