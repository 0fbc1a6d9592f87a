"""What a crashing statement takes from the rest of its file. A fix may change that, and leave the function alone."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from diagtools.tasks.leads.functions import MODULE, Function

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Inputs:
    """The names that a statement reads."""

    names: frozenset[str]
    own_attributes: frozenset[str]  # the `x` of `self.x`
    runs_type_hints: bool  # it is a `def` that failed as it was defined

    def sources_in(self, function: Function) -> list[str]:
        """Return the statements outside a function that give these names their values, without their formatting."""
        tree, found = function.module.tree, []
        wanted = self.names | ({"annotations"} if self.runs_type_hints else set())  # from __future__
        for node in _at_import(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
                bound = (one for one in node.names if (one.asname or one.name).partition(".")[0] in wanted)
                found += [f"{origin}import {ast.unparse(one)}" for one in bound]
            elif node is not function.node:
                found += _assigning(node, wanted)
        if self.runs_type_hints and isinstance(function.node, ast.FunctionDef | ast.AsyncFunctionDef):
            returns = f" -> {ast.unparse(function.node.returns)}" if function.node.returns else ""
            found.append(f"def {function.node.name}({ast.unparse(function.node.args)}){returns}")
        owner = next((one for one in function.module.functions if one.name == function.name.rpartition(".")[0]), None)
        if owner and self.own_attributes:
            attributes = frozenset(f"self.{name}" for name in self.own_attributes)
            for method in getattr(owner.node, "body", ()):
                if method is not function.node:
                    found += [text for node in ast.walk(method) for text in _assigning(node, attributes)]
        return sorted(set(found))


def inputs_of(function: Function, line: int | None) -> Inputs | None:
    """Return what the statement at this line of a function reads, or None if the line is unknown."""
    if (statement := function.statement_at(line)) is None:
        return None
    nodes = [n for n in ast.walk(function.node) if statement.first <= getattr(n, "lineno", 0) <= statement.last]
    return Inputs(
        frozenset(node.id for node in nodes if isinstance(node, ast.Name)),
        frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"),
        function.name == MODULE and any(isinstance(node, (*_DEFINITIONS, ast.AnnAssign)) for node in nodes),
    )


def _at_import(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt | ast.ExceptHandler) and not isinstance(child, _DEFINITIONS):
            yield child
            yield from _at_import(child)


def _assigning(node: ast.AST, names: frozenset[str]) -> list[str]:
    if not (isinstance(node, ast.Assign | ast.AnnAssign) and node.value):
        return []
    targets = map(ast.unparse, node.targets if isinstance(node, ast.Assign) else [node.target])
    return [f"{target} = {ast.unparse(node.value)}" for target in targets if target in names]
