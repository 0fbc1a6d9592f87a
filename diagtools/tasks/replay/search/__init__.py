"""Many runs of one launch: bisects, the proof of a change, and the smallest launch that fails."""
