"""Frozen dataclasses to JSON data and back.

What is stored outlives the release that wrote it: a new field needs a default, and any other
change needs a new format number and a migration here.

JSON objects have no order, and a notebook sorts their keys. So the order of each dict is stored beside the data.
"""

from __future__ import annotations

import dataclasses
import functools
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
    import msgspec  # a node of a Ray cluster stores its facts with this module, and lacks the library

    if not isinstance(document, dict) or document.get("kind") != name:
        raise InputError(f"this is not a diagtools document of kind {name!r}")
    if document.get("format") != FORMAT:
        found = document.get("format")
        raise InputError(f"the {name} document has format {found!r}, and this diagtools reads {FORMAT}: upgrade it")
    try:
        orders = msgspec.convert(document.get("key_order", {}), dict[str, tuple[str, ...]])
        return msgspec.convert(_in_stored_order(document, "", orders), kind)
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


def _in_stored_order(data: Any, path: str, orders: dict[str, tuple[str, ...]]) -> Any:
    """Return JSON data with the keys of each object as `key_order` lists them, or else sorted."""
    if isinstance(data, list):
        return [_in_stored_order(item, f"{path}/{position}", orders) for position, item in enumerate(data)]
    if isinstance(data, dict):
        keys = dict.fromkeys([*orders.get(path, ()), *sorted(data)])
        return {key: _in_stored_order(data[key], f"{path}/{key}", orders) for key in keys if key in data}
    return data
