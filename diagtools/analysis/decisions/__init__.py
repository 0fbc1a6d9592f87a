"""Which backend a release of vLLM picks, and each step on the way."""
