"""What reached the scheduler of a request: its rendered prompt, and its sampling parameters."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.workload import exchanges

_LONGEST_PROMPT, _DEEPEST = 2_000_000, 4
_TOLD = {0}


def tell(tokenizer: Any, token_ids: Any, sampling: Any) -> None:
    """Of a batch, only the first prompt is told."""
    number = ledger.SHARED.request
    if number in _TOLD:
        return
    _TOLD.add(number)
    prompt = None
    if tokenizer is not None and token_ids is not None:
        # An id that is no token is for the engine to refuse or to fail on, and leaves the prompt unknown.
        with contextlib.suppress(TypeError, OverflowError, LookupError, ValueError):
            prompt = tokenizer.decode(list(token_ids), skip_special_tokens=False)[:_LONGEST_PROMPT]
    exchanges.tell(number, prompt=prompt, sampling=_plain(sampling, 0) or {})


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, float) and value - value != 0:  # JSON has no infinity
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    if depth > _DEEPEST:
        return "…"
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, depth + 1) for item in (sorted(value, key=str) if isinstance(value, set) else value)]
    if isinstance(value, dict):
        return {str(key): _plain(item, depth + 1) for key, item in value.items() if not str(key).startswith("_")}
    if depth and not dataclasses.is_dataclass(value):
        return type(value).__name__
    names = getattr(value, "__struct_fields__", None) or vars(value)
    return _plain({name: getattr(value, name) for name in names if getattr(value, name) is not None}, depth)
