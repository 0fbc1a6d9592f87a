"""Ask for a backend for a layer with heads of 512, as Gemma 4 has, on an SM120 GPU."""

from __future__ import annotations

from diagtools.harness.made_up_gpu import select_attention
from diagtools.rules import Observation, Sandbox


def run(sandbox: Sandbox, backend: str) -> Observation:
    return select_attention(sandbox, backend, (12, 0), ("head_size not supported",), head_size=512)
