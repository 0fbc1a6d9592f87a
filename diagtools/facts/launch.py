"""How the engine was started."""

from __future__ import annotations

from dataclasses import dataclass, field

from diagtools.facts.fact import Fact, Place

# What holds when a setting is known not to be given, in every release that has the setting.
DEFAULTS = {
    "tensor_parallel_size": "1",
    "data_parallel_size": "1",
    "pipeline_parallel_size": "1",
    "VLLM_USE_FLASHINFER_MOE_FP4": "0",
    "VLLM_USE_FLASHINFER_MOE_FP8": "0",
}


@dataclass(frozen=True)
class Launch:
    """Variables keep their names; options are snake_case, and nested ones are dotted."""

    command: str
    settings: dict[str, Fact] = field(default_factory=dict)
    place: Place | None = None
    whole: bool = False  # every flag and variable is known, which is never so of a pasted report
