"""Frozen dataclasses to JSON data and back.

What is stored outlives the release that wrote it: a new field needs a default, and any other
change needs a new format number and a migration here.
"""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from typing import Any, TypeVar

from diagtools.facts.kinds import kind_of_document
from diagtools.facts.report import Report
from diagtools.util.errors import InputError

FORMAT = 1
T = TypeVar("T")
_PLAIN = {str, int, bool, float, type(None)}
_type_hints = functools.cache(typing.get_type_hints)  # it compiles each annotation anew


def store_report(report: Report) -> dict[str, Any]:
    """Return a report's facts as a JSON document that `load_report` reads back."""
    return {"kind": "facts", "format": FORMAT, **to_data(report, omit_none=True)}


def load_report(document: Any) -> Report:
    """Rebuild a report from stored facts, or from a result that contains them."""
    kind = kind_of_document(document)
    if kind and kind.holds_facts_of == "several machines":
        raise InputError(f"a {kind.name} describes several machines; pass the snapshot or report of one")
    if kind and kind.holds_facts_of == "one machine":
        document = document.get("facts")
    return load_document(Report, document, "facts")


def load_document(kind: type[T], document: Any, name: str) -> T:
    """Rebuild a dataclass from a JSON document, or raise InputError if its kind, format or content is wrong."""
    if not isinstance(document, dict) or document.get("kind") != name:
        raise InputError(f"this is not a diagtools document of kind {name!r}")
    if document.get("format") != FORMAT:
        found = document.get("format")
        raise InputError(f"the {name} document has format {found!r}, and this diagtools reads {FORMAT}: upgrade it")
    try:
        return typing.cast(T, _from_data(kind, document))
    except (TypeError, ValueError) as error:
        raise InputError(f"the {name} document is damaged: {error}") from error


def to_data(value: Any, *, omit_none: bool = False) -> Any:
    """Convert dataclasses, dicts and tuples to JSON data.

    With `omit_none`, a field is left out if both its value and its default are None.
    """

    def convert(value: Any) -> Any:
        kind: type = type(value)
        if fields := _fields_of(kind):
            data = {}
            for name, is_optional in fields:
                item = getattr(value, name)
                if item is not None or not (omit_none and is_optional):
                    data[name] = item if type(item) in _PLAIN else convert(item)
            return data
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [item if type(item) in _PLAIN else convert(item) for item in value]
        return value

    return convert(value)


@functools.cache
def _fields_of(kind: type) -> tuple[tuple[str, bool], ...]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return tuple((field.name, field.default is None) for field in fields)


def _from_data(kind: Any, data: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return data
    if origin in (types.UnionType, typing.Union):
        return None if data is None else _from_data(arguments[0], data)
    if origin is typing.Literal and data in arguments:
        return data
    if origin is tuple and isinstance(data, list):
        return tuple(_from_data(arguments[0], item) for item in data)
    if origin is dict and isinstance(data, dict):
        return {str(key): _from_data(arguments[1], item) for key, item in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, dict):
        hints = _type_hints(kind)
        return kind(**{name: _from_data(hints[name], data[name]) for name in hints if name in data})
    if type(data) is kind or (kind is float and type(data) is int):
        return data
    raise TypeError(f"expected {getattr(kind, '__name__', kind)}, found {type(data).__name__}")
