"""A whole engine, started on a machine that is not there. Everything here runs in a child."""
