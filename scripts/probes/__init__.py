"""What runs in a child beside a release of vLLM, and asks its own code what it would choose."""
