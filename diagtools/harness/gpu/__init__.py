"""What a job on a real GPU runs, and the kernels that several reproducers share."""
