"""Empty answers for the imports that a scenario does not run. Standard library only."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any


class Placeholder:
    """An empty object that can be called, indexed, subclassed and used as a decorator, and is false.

    `consulted` hears of each call and truth test, since those can steer the released code.
    """

    def __init__(self, name: str, consulted: Callable[[str], None]) -> None:
        self._name, self._consulted = name, consulted

    def __getattr__(self, attribute: str) -> Placeholder:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        value = Placeholder(f"{self._name}.{attribute}", self._consulted)
        setattr(self, attribute, value)
        return value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and (inspect.isfunction(args[0]) or inspect.isclass(args[0])):
            return args[0]
        self._consulted(self._name)
        return Placeholder(self._name, self._consulted)

    def __bool__(self) -> bool:
        self._consulted(self._name)
        return False

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        # A plain base: a released subclass must still raise its own AttributeError.
        return (type("Base", (), {"__init__": _accept, "__init_subclass__": _accept}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __exit__(self, *error: object) -> None:
        return None

    def __setitem__(self, key: object, value: object) -> None:
        return None

    def __repr__(self) -> str:
        return f"<placeholder {self._name}>"

    def _itself(self, *other: object) -> Placeholder:
        return self

    __getitem__ = __or__ = __ror__ = __enter__ = _itself


def _accept(*args: Any, **kwargs: Any) -> None:
    return None
