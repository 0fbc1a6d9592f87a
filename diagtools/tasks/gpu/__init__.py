"""Run scripts on real GPUs, in children that never outlive their parent."""
