"""What a started engine is given to do: requests, a client or a script, and what its model says."""
