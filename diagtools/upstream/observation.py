"""What a scenario reports back from the child. Standard library only."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Saw = Literal["reported-error", "related-error", "wrong-value", "precondition"]


@dataclass(frozen=True)
class Observation:
    """What a reproducer saw. `saw` is None when the code behaved; `summary` says in words what happened."""

    summary: str
    saw: Saw | None = None
    observed: dict[str, Any] = field(default_factory=dict)
    error: BaseException | None = None


def call_with_known(function: Callable[..., Any], **offered: Any) -> Any:
    """Call with just the arguments that this release's signature names."""
    wanted = inspect.signature(function).parameters
    return function(**{name: value for name, value in offered.items() if name in wanted})
