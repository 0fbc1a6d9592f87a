"""What the engine is given to do, and what it answers."""
