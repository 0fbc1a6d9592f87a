"""How the engine was started."""

from __future__ import annotations

from dataclasses import dataclass, field

from diagtools.facts.fact import Fact, Place


@dataclass(frozen=True)
class Launch:
    """Variables keep their names; options are snake_case, and nested ones are dotted."""

    command: str
    settings: dict[str, Fact] = field(default_factory=dict)
    place: Place | None = None
