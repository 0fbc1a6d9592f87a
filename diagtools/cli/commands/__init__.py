"""One file for each command: `add_arguments` declares its flags, and `run` returns its exit status."""
