"""One record for each engine, and the tables that were read from its releases."""
