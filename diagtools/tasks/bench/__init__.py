"""Timings on the GPU. `kernels/` runs in children; the rest never imports torch."""
