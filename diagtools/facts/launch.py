"""How the engine was started."""

from __future__ import annotations

from dataclasses import dataclass, field

from diagtools.facts.fact import Fact, Place

# The value of a setting that is known not to be given. It is the same in every release that has the setting.
DEFAULTS = {
    "tensor_parallel_size": "1",
    "data_parallel_size": "1",
    "pipeline_parallel_size": "1",
    "VLLM_USE_FLASHINFER_MOE_FP4": "0",
    "VLLM_USE_FLASHINFER_MOE_FP8": "0",
}


@dataclass(frozen=True)
class Launch:
    """One start of the engine: its command and its settings.

    Environment variables keep their names. Options are snake_case, and nested ones are dotted.
    """

    command: str
    settings: dict[str, Fact] = field(default_factory=dict)
    place: Place | None = None
    whole: bool = False  # every flag and variable is known, which is never so of a pasted report
    flags: tuple[str, ...] | None = None  # as they were typed, without their values; only `check` keeps them


def flag_of(name: str) -> str:
    """Return an option's name as a flag, and a variable's as it is."""
    head, dot, tail = name.partition(".")
    return name if name.isupper() else f"--{head.replace('_', '-')}{dot}{tail}"
