"""Visit every string in facts or JSON data."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from diagtools.facts.fact import Fact

T = TypeVar("T")
# Fields whose values we write ourselves, which are never changed.
_OUR_OWN_WORDS = {
    *("role", "origin", "gap", "signature", "engine", "outcome", "saw", "evidence", "path", "level"),
    *("described_as", "enclosures", "purpose", "commit", "candidates"),
}


def map_strings(
    value: T, change: Callable[[str | None, str], str], by_type: Mapping[type, Callable[[Any, str], Any]] | None = None
) -> T:
    """Return facts or JSON data with `change` applied to every string.

    `change` gets the name of the setting or version (or else None), and the string. Unchanged parts are not copied.
    An object whose type is in `by_type` goes to that function instead, with its key or field, and keys then stay.
    """

    def walk(value: Any, name: str) -> Any:
        kind: type = type(value)
        if kind is str:
            return change(name if name.endswith("version") else None, value)
        if by_type and kind in by_type:
            return by_type[kind](value, name)
        if kind is tuple or kind is list:
            items = [walk(item, "") for item in value]
            return value if all(map(operator.is_, items, value)) else kind(items)
        if kind is dict:
            # A four-part version such as 12.8.4.1 is no address.
            return {
                key if by_type else change(None, key): walk(item, "version" if name == "packages" else key)
                for key, item in value.items()
            }
        changes = {}
        for field in _fields_of(kind):
            old = getattr(value, field)
            if old is not None and type(old) is not int:
                new = change(name, old) if kind is Fact and field == "value" else walk(old, field)
                if new is not old:
                    changes[field] = new
        return dataclasses.replace(value, **changes) if changes else value

    return walk(value, "")  # type: ignore[no-any-return]


@functools.cache
def _fields_of(kind: type) -> tuple[str, ...]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return tuple(field.name for field in fields if field.name not in _OUR_OWN_WORDS)
