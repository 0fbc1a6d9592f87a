"""Ask for a backend for a layer with sinks, as gpt-oss has, on an SM120 GPU."""

from __future__ import annotations

from diagtools.harness.made_up_gpu import select_attention
from diagtools.rules import Observation, Sandbox

REFUSALS = ("sink setting not supported", "attention sinks not supported")


def run(sandbox: Sandbox, backend: str, capability: tuple[int, int] = (12, 0)) -> Observation:
    return select_attention(sandbox, backend, capability, REFUSALS, head_size=64, has_sink=True)
