"""Work a thing out once for a report, though several rules and views ask for it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def once_each(function: F) -> F:
    """Cache a function's answers on its first argument, a frozen dataclass. They are freed with it."""
    slot = f"_memo_{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def remembered(owner: object, *key: Hashable) -> Any:
        answers = vars(owner).setdefault(slot, {})
        if key not in answers:
            answers[key] = function(owner, *key)
        return answers[key]

    return cast(F, remembered)
