"""Read a function as a list of statements, ignoring formatting, comments, docstrings and type hints."""

from __future__ import annotations

import ast
import copy
import difflib
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from diagtools.upstream.build import UnavailableError

MODULE = "<module>"
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PARSING = threading.Lock()  # neither the warning filters nor, in some Pythons, ast.parse can be shared by threads


@dataclass(frozen=True)
class Statement:
    """A simple statement, or the head of a compound one. Its lines include the comments above it."""

    meaning: str
    place: str  # its depth, and the branch that it opens
    first: int = field(compare=False)
    last: int = field(compare=False)


@dataclass(frozen=True, eq=False)
class Function:
    """A function or a class; or, for code that runs at import, one statement of the module."""

    module: Module
    name: str  # with its class
    node: ast.stmt

    @property
    def first(self) -> int:
        """The number of the function's first line, counting its decorators."""
        return _first_line(self.node)

    @property
    def last(self) -> int:
        """The number of the function's last line."""
        return self.node.end_lineno or self.first

    @cached_property
    def statements(self) -> list[Statement]:
        """All the function's statements in source order, including nested ones but not docstrings."""
        found: list[Statement] = []
        after = self.first - 1
        for node, place in _walk(self.node, 0, ""):
            last = self._end_of_head(node)
            if not _is_docstring(node):
                found.append(Statement(_meaning(node), place, after + 1, last))
            after = max(after, last)
        return found

    def lines(self, first: int, last: int) -> list[str]:
        """Return the source lines `first` to `last`, without the function's own indentation."""
        indent = " " * self.node.col_offset
        return [line.removeprefix(indent).rstrip() for line in self.module.lines[first - 1 : last]]

    def statement_at(self, line: int | None) -> Statement | None:
        """Return the statement that covers this line number, if there is one."""
        return next((found for found in self.statements if line and found.first <= line <= found.last), None)

    def count(self, statement: Statement) -> int:
        """Return how many times the statement occurs in the function."""
        return sum(own.meaning == statement.meaning for own in self.statements)

    def likeness(self, other: Function) -> float:
        """Return how similar two functions are, from 0 to 1.

        It compares the names in their code, so they stay similar even if every statement was edited.
        """
        return difflib.SequenceMatcher(None, self._words, other._words, autojunk=False).quick_ratio()

    @cached_property
    def _words(self) -> list[str]:
        names = (getattr(node, key, None) for node in ast.walk(self.node) for key in ("id", "attr", "arg", "name"))
        return [name for name in names if isinstance(name, str)]

    def _end_of_head(self, node: ast.AST) -> int:
        inner = next((block[0] for name in _BLOCKS if (block := getattr(node, name, None))), None)
        if inner is None:
            return int(getattr(node, "end_lineno", 0))
        last = _first_line(inner) - 1
        while last > _first_line(node) and self.module.lines[last - 1].strip()[:1] in ("", "#"):
            last -= 1
        return max(last, _first_line(node))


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
        at_import = [Function(self, MODULE, node) for node in self.tree.body if not _is_docstring(node)]
        return [*at_import, *self._defined_in(self.tree, "")]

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


def texts_in(node: ast.AST) -> list[str]:
    """Return the string literals and the fixed parts of f-strings under a node, with single spaces."""
    values = (child.value for child in ast.walk(node) if isinstance(child, ast.Constant))
    return [" ".join(value.split()) for value in values if isinstance(value, str)]


def _first_line(node: ast.AST) -> int:
    if isinstance(node, ast.match_case):  # it has no line number of its own
        return node.pattern.lineno
    return min(getattr(part, "lineno", 0) for part in (node, *getattr(node, "decorator_list", ())))


def _walk(node: ast.AST, depth: int, branch: str) -> Iterator[tuple[ast.AST, str]]:
    yield node, f"{depth} {branch}"
    for name in _BLOCKS:
        block = getattr(node, name, [])
        opener = next((child for child in block if not _is_docstring(child)), None)
        for child in block:
            yield from _walk(child, depth + 1, name if child is opener and name != "body" else "")


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _meaning(node: ast.AST) -> str:
    head = copy.copy(node)
    for name in _BLOCKS:
        if hasattr(head, name):
            setattr(head, name, [])
    if isinstance(head, ast.FunctionDef | ast.AsyncFunctionDef):
        head.args, head.returns = copy.deepcopy(head.args), None
        for argument in ast.walk(head.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
    elif isinstance(head, ast.AnnAssign):
        return ast.dump(ast.Assign([head.target], head.value) if head.value else head.target)
    return ast.dump(head)
