"""One folder for each thing that a user asks. Each gives a result, and draws nothing."""
