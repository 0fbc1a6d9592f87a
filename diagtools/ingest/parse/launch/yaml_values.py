"""Take values from a YAML document, in which anything may stand anywhere."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from diagtools.util.errors import InputError

Node = Mapping[Any, Any]


def documents_in(name: str, text: str) -> list[Any]:
    """Return the documents of a YAML text. Raises InputError if it is not YAML."""
    import yaml

    try:
        return list(yaml.safe_load_all(text))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        hint = "; render a Helm chart with `helm template` first" if "{{" in text else ""
        raise InputError(f"{name} is not valid YAML{where}{hint}") from error


def mapping_at(node: Node, *keys: str) -> Node:
    """Return the mapping at a path of keys, or an empty one if anything else is there."""
    for key in keys:
        inner = node.get(key)
        node = inner if isinstance(inner, dict) else {}
    return node


def mappings_in(node: Node, key: str) -> list[Node]:
    """Return the mappings in the list under a key."""
    items = node.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def as_text(value: Any) -> str:
    """Return a plain value as it was written, or nothing for a list or a mapping."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else ""


def texts_in(node: Node, key: str, owner: str) -> list[str]:
    """Return the list of words under a key. Raises InputError if anything else is there."""
    items = node.get(key) or []
    if not isinstance(items, list) or any(isinstance(item, dict | list) for item in items):
        raise InputError(f"`{key}` of {owner} is not a list of strings; put JSON in quotes")
    return list(map(as_text, items))
