"""Timings on the GPU. The code in `harness/timings/` runs in child processes; this package never imports torch."""
