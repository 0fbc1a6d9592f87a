"""What only maintainers run. The Makefile has a target for each."""
