"""Files and standard input to text, or to the facts that an earlier run stored."""
