"""Tell whether the lines that a pull request changes are run. Each gets a call before it, on the same line."""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.machinery
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.observers.frame_facts import short
from diagtools.harness.simulation.patching import around

_MARKER = "_diagtools_entered"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_Place = tuple[list[ast.stmt], ast.stmt, bool]  # a block, a statement of it, and whether that is in a function


def watch(changed: Mapping[str, Sequence[int]]) -> None:
    """`changed` has the changed lines of each file, by its path from its package on."""

    @functools.cache
    def entered(path: str) -> None:
        ledger.tell(entered=path)

    setattr(builtins, _MARKER, entered)

    @around(importlib.machinery.SourceFileLoader, "source_to_code")
    def source_to_code(original: Callable[..., Any], loader: Any, data: Any, path: Any, **options: Any) -> Any:
        file = short(str(path))
        if file not in changed:
            return original(loader, data, path, **options)
        tree = ast.parse(data, path)  # upstream's
        mark(tree, file, set(changed[file]))
        return compile(tree, path, "exec", dont_inherit=True)  # upstream's


def mark(tree: ast.Module, path: str, lines: set[int]) -> None:
    """Put a call before each changed statement. An import runs all that is outside functions, so that says little."""
    places = list(_changed(tree, lines, in_function=False))
    for block, statement, _ in [place for place in places if place[2]] or places:
        call = ast.Expr(ast.Call(ast.Name(_MARKER, ast.Load()), [ast.Constant(path)], []))
        block.insert(block.index(statement), ast.fix_missing_locations(ast.copy_location(call, statement)))


def _changed(node: ast.AST, lines: set[int], *, in_function: bool) -> Iterator[_Place]:
    in_function = in_function or isinstance(node, _FUNCTIONS)
    for name in ("body", "orelse", "finalbody"):
        block = getattr(node, name, [])
        statements = [statement for statement in block if not _is_text(statement)]
        # A new signature, `except` or `case` shows only once its block runs.
        if name == "body" and isinstance(node, (*_FUNCTIONS, ast.ExceptHandler)) and _has_changed(node, lines):
            yield from ((block, statement, in_function) for statement in statements[:1])
        for statement in statements:
            only_names = isinstance(statement, (*_FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom))
            if _has_changed(statement, lines) and (in_function or not only_names):
                yield block, statement, in_function
            yield from _changed(statement, lines, in_function=in_function)
    for branch in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from _changed(branch, lines, in_function=in_function)


def _has_changed(node: Any, lines: set[int]) -> bool:
    """Of a statement with a block, only the head counts."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    last = max(first, node.body[0].lineno - 1) if hasattr(node, "body") else node.end_lineno
    return not lines.isdisjoint(range(first, last + 1))


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
