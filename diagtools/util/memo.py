"""Work a thing out once for a report, though several rules and views ask for it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def once_each(function: F) -> F:
    """Keep the answer on the first argument, a frozen dataclass, as `cached_property` does. It dies with its owner."""
    slot = f"_memo_{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def remembered(owner: object, *key: Hashable) -> Any:
        answers = vars(owner).setdefault(slot, {})
        if key not in answers:
            answers[key] = function(owner, *key)
        return answers[key]

    return cast(F, remembered)
