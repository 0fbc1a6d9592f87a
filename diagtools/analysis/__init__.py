"""Pure functions of the facts: no network, no child process, no output."""
