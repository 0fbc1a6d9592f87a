"""What runs in a child process, beside upstream's code. It needs only torch and the standard library."""
