"""The functions of a Python file, and where they lie."""

from __future__ import annotations

import ast
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from diagtools.upstream.build import UnavailableError

MODULE = "<module>"
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PARSING = threading.Lock()  # neither the warning filters nor, in some Pythons, ast.parse can be shared by threads


@dataclass(frozen=True, eq=False)
class Function:
    """A function or a class; or, for code that runs at import, one statement of the module."""

    module: Module
    name: str  # with its class
    node: ast.stmt

    @property
    def first(self) -> int:
        """The number of the function's first line, counting its decorators."""
        return min(part.lineno for part in (self.node, *getattr(self.node, "decorator_list", ())))

    @property
    def last(self) -> int:
        """The number of the function's last line."""
        return self.node.end_lineno or self.first

    @property
    def source(self) -> str:
        """Its lines, without its own indentation."""
        indent = " " * self.node.col_offset
        return "\n".join(line.removeprefix(indent).rstrip() for line in self.module.lines[self.first - 1 : self.last])


class Module:
    """A parsed Python file. Source that this Python cannot parse raises UnavailableError."""

    def __init__(self, source: str) -> None:
        self.lines = source_lines(source)
        try:
            with _PARSING, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UnavailableError("this Python cannot parse one of the files") from error

    @cached_property
    def functions(self) -> list[Function]:
        """The file's top-level statements, then its functions and classes, outer ones before inner ones."""
        return [*(Function(self, MODULE, node) for node in self.tree.body), *self._defined_in(self.tree, "")]

    def _defined_in(self, node: ast.AST, prefix: str) -> Iterator[Function]:
        for child in (child for name in _BLOCKS for child in getattr(node, name, ())):
            if isinstance(child, _DEFINITIONS):
                yield Function(self, prefix + child.name, child)
                yield from self._defined_in(child, f"{prefix}{child.name}.")
            else:
                yield from self._defined_in(child, prefix)


def source_lines(source: str) -> list[str]:
    """Split source into lines as Python numbers them. `splitlines()` would also split at a form feed."""
    return source.replace("\r\n", "\n").split("\n")
