"""Frozen dataclasses to JSON data and back.

What is stored outlives the release that wrote it: a new field needs a default, and any other
change needs a new format number and a migration here.

JSON objects have no order, and a notebook sorts their keys. So the order of each dict is stored beside the data.

No library does this for us, because a GPU host runs diagtools from a bare checkout, and opens recordings with it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import types
import typing
from collections.abc import Iterator
from typing import Any, TypeVar

from diagtools.engines.registry import ENGINES
from diagtools.facts.fact import Fact
from diagtools.facts.kinds import kind_of_document
from diagtools.facts.report import Report
from diagtools.util.errors import InputError

FORMAT = 1
T = TypeVar("T")
_PLAIN = {str, int, bool, float, type(None)}
_type_hints = functools.cache(typing.get_type_hints)  # it compiles each annotation anew


def store_report(report: Report) -> dict[str, Any]:
    """Return a report's facts as a JSON document that `load_report` reads back."""
    return {"kind": "facts", "format": FORMAT, **to_data(report, omit_none=True), **key_order(report)}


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
        orders = _from_data(dict[str, tuple[str, ...]], document.get("key_order", {}), "", {})
        return typing.cast(T, _from_data(kind, document, "", orders))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the {name} document is damaged: {error}") from error


def key_order(value: Any) -> dict[str, Any]:
    """Return the entry of a document that has the keys of each dict in `value`, unless they are in sorted order.

    >>> key_order({"runs": [{"vllm": "0.26.0", "torch": "2.11.0"}]})
    {'key_order': {'/runs/0': ['vllm', 'torch']}}
    """
    orders = dict(_unsorted_dicts(value, ""))
    return {"key_order": orders} if orders else {}


def _unsorted_dicts(value: Any, path: str) -> Iterator[tuple[str, list[str]]]:
    parts: Any = ()
    if isinstance(value, dict):
        if "kind" in value and "format" in value:
            return  # a document of its own, which has its own order
        if list(value) != sorted(value):
            yield path, list(value)
        parts = value.items()
    elif isinstance(value, tuple | list):
        parts = enumerate(value)
    elif not (path and isinstance(value, Report)):  # inside a result, the facts are a document too
        kind: type = type(value)
        parts = ((name, getattr(value, name)) for name, _ in _fields_of(kind))
    for name, part in parts:
        if type(part) not in _PLAIN and type(part) is not Fact:
            yield from _unsorted_dicts(part, f"{path}/{name}")


def engine_first(packages: dict[str, T]) -> dict[str, T]:
    """Return a run's packages with its engine first. One that was stored without `key_order` has them by name.

    >>> list(engine_first({"flashinfer-python": "0.6.14", "transformers": "5.0.0", "vllm": "0.26.0"}))
    ['vllm', 'flashinfer-python', 'transformers']
    """
    return {engine.package: packages[engine.package] for engine in ENGINES if engine.package in packages} | packages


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


def _from_data(kind: Any, data: Any, path: str, orders: dict[str, tuple[str, ...]]) -> Any:
    def part(kind: Any, name: str | int) -> Any:
        return _from_data(kind, data[name], f"{path}/{name}", orders)

    def keys() -> list[str]:
        in_order = dict.fromkeys([*orders.get(path, ()), *sorted(data)])
        return [key for key in in_order if key in data]

    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        if isinstance(data, dict):
            return {key: part(Any, key) for key in keys()}
        return [part(Any, position) for position in range(len(data))] if isinstance(data, list) else data
    if origin in (types.UnionType, typing.Union):
        *others, last = (member for member in arguments if member is not type(None))
        for member in others:
            with contextlib.suppress(TypeError):
                return _from_data(member, data, path, orders)
        return None if data is None else _from_data(last, data, path, orders)
    if origin is typing.Literal and data in arguments:
        return data
    if origin is tuple and isinstance(data, list):
        return tuple(part(arguments[0], position) for position in range(len(data)))
    if origin is dict and isinstance(data, dict):
        return {str(key): part(arguments[1], key) for key in keys()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(data, dict):
        hints = _type_hints(kind)
        return kind(**{name: part(hints[name], name) for name in hints if name in data})
    if type(data) is kind or (kind is float and type(data) is int):
        return data
    raise TypeError(f"expected {getattr(kind, '__name__', kind)}, found {type(data).__name__}")
