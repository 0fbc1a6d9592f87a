"""Turn a pasted report, or this machine, into facts."""
