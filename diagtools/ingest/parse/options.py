"""The settings in a Python or JSON expression: a call's keywords, a flag's value or a logged dict."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterator

from diagtools.engines.flag_aliases import common_name
from diagtools.facts.fact import Fact, Place
from diagtools.util.text import code


def parse_expression(source: str) -> ast.expr | None:
    """Return the syntax tree of a Python expression, or None if it does not parse. Nothing is run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def flatten(name: str, node: ast.expr, place: Place, variables: dict[str, Fact]) -> Iterator[tuple[str, Fact]]:
    """Yield the settings in an expression, with dotted names for the members of dicts and configuration objects.

    A value that is computed at run time stays unknown.
    """
    members: list[tuple[str, ast.expr]] = []
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        members = [(str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant)]
    elif isinstance(node, ast.Call) and (not name or name.endswith("config")):
        members = [(keyword.arg, keyword.value) for keyword in node.keywords if keyword.arg]
    else:
        yield common_name(name), _value(node, place, variables)
    for key, value in members:
        if re.fullmatch(r"\w{1,80}", key):
            yield from flatten(f"{name}.{key}" if name else key, value, place, variables)


def _value(node: ast.expr, place: Place, variables: dict[str, Fact]) -> Fact:
    if isinstance(node, ast.Name):
        if node.id in ("true", "false", "null"):  # JSON reads as Python but for these
            return Fact("None" if node.id == "null" else node.id, place)
        known = variables.get(node.id)
        return known or Fact(None, place, note=f"it is the variable {code(node.id)}, whose value is not shown")
    try:
        value = ast.literal_eval(node)
        if isinstance(value, bool | list):
            return Fact(json.dumps(value), place)
        return Fact(str(value), place)
    except (ValueError, TypeError, RecursionError, MemoryError):
        return Fact(None, place, note="it is computed at run time")
