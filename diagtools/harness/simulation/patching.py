"""Small ways to change a released function. Each does nothing where a release lacks the function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def answer(owner: Any, **values: Any) -> None:
    """Make each named function return this value, whatever it is given."""
    for name, value in values.items():
        if hasattr(owner, name):
            setattr(owner, name, returning(value))


def returning(value: Any) -> Callable[..., Any]:
    """Return a function that takes anything and gives this value."""
    return lambda *args, **kwargs: value


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put the decorated function in the place of another. It gets the original as its first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, call)

    return replace
