"""Go through a report's Python in the order in which it would run, and list its calls with their arguments."""

from __future__ import annotations

import ast
import contextlib
import json
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from diagtools.ingest.parse.requests.markdown_parts import Part, bracketed
from diagtools.ingest.parse.requests.python_values import GAP, Scope, Values, bound, dotted
from diagtools.util.lazy_pattern import lazy_pattern

_DEEPEST, _MOST_ROUNDS, _MOST_FAILURES = 6, 4, 50
# What makes a request. Its arguments are copied at once, since the script may go on to change them.
_SENDS = lazy_pattern(
    r"\.(?:create|parse|stream|count_tokens|post|get|put|request|Request|\w*generate|chat|encode|embed)$"
)
_STATEMENT = lazy_pattern(
    r"""(?m)^[ \t`>]{0,40} (?P<code> (?:(?:async[ ])?with[ ]|return[ ]|for[ ]\w+[ ]in[ ])?
        (?: [\w.]{1,80}[ ]?=[ ]?(?!=) )? (?P<head> (?:await[ ])?[\w.]{0,200} [(\[{] )? ) [^\n]*""",
    re.VERBOSE,
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Call(NamedTuple):
    """One call that may make a request."""

    name: str
    maker: str | None  # the function that made the object that is called
    arguments: list[Any]
    keywords: Scope
    line: int


def parsed(source: str) -> ast.Module | None:
    """Return the syntax tree of a program, or None if it is none."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def source_of(part: Part) -> str:
    """Return a block without the indent and the hard spaces that pasting has added."""
    return textwrap.dedent(re.sub(r"(?m)^[ \xa0]+", lambda indent: " " * len(indent[0]), part.text))


class Walk(Values):
    """The state of a report's Python. Its blocks share their names, as a notebook's cells do."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.names: Scope = {"__name__": "__main__"}
        self._makers: dict[str, str] = {}  # for each name, the function whose result it was given
        self._functions: dict[str, ast.FunctionDef | ast.AsyncFunctionDef] = {}
        self._called: set[str] = set()
        self._depth = 0

    def read(self, part: Part, first_line: int) -> None:
        """Go through one part of a report. Raises TooLargeError."""
        if "=" not in part.text and "(" not in part.text:
            return
        whole = parsed(source_of(part)) if part.is_fenced else None
        for lines_above, tree in [(0, whole)] if whole else _salvaged(part.text):
            self._run(ast.increment_lineno(tree, first_line - 1 + lines_above).body, self.names)
        # A paste may lack the call, or make it through a pool of threads.
        for name in reversed(list(self._functions)):
            if name not in self._called:
                self._enter(name, [], {})

    def call(self, node: ast.Call, arguments: list[Any], keywords: Scope, scope: Scope) -> Any:
        """Record a call that may make a request, and follow one of the script's own functions."""
        name = dotted(node.func)
        owner, _, last = name.rpartition(".")
        if last == "add_argument" and "default" in keywords and isinstance(arguments[-1], str):
            option = f"args.{arguments[-1].lstrip('-').replace('-', '_')}"
            self.names[option] = scope[option] = keywords["default"]
        if last in self._functions and owner in ("", "self") and self._depth < _DEEPEST:
            return self._enter(last, [GAP, *arguments] if owner else arguments, keywords)
        if last in ("submit", "map", "to_thread") and node.args and dotted(node.args[0]) in self._functions:
            return self._enter(dotted(node.args[0]), arguments[1:] if last != "map" else [], keywords)
        if _SENDS.search(name) and not isinstance(scope.get(owner), dict):
            by_place, by_name = json.loads(self.as_json([arguments, keywords]))
            made = getattr(node.func, "value", None)
            maker = dotted(made.func) if isinstance(made, ast.Call) else self._makers.get(owner)
            self.calls.append(Call(name, maker, by_place, by_name, node.lineno))
        return super().call(node, arguments, keywords, scope)

    def _enter(self, name: str, arguments: list[Any], keywords: Scope) -> Any:
        self._called.add(name)
        parameters, scope = self._functions[name].args, dict(self.names)
        self.spend(len(scope))
        names = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
        only_named = [parameter.arg for parameter in parameters.kwonlyargs]
        usual: list[tuple[str, ast.expr | None]] = [*zip(reversed(names), reversed(parameters.defaults), strict=False)]
        usual += zip(only_named, parameters.kw_defaults, strict=True)
        scope |= dict.fromkeys(names, GAP) | {name: self.of(value, self.names) for name, value in usual}
        scope |= dict(zip(names, arguments, strict=False)) | keywords
        if parameters.kwarg:
            scope[parameters.kwarg.arg] = {key: keywords[key] for key in keywords if key not in (*names, *only_named)}
        self._depth += 1
        try:
            self._run(self._functions[name].body, scope)
        finally:
            self._depth -= 1
        return scope.get("return", GAP)

    def _run(self, statements: Sequence[ast.stmt], scope: Scope) -> None:
        for node in statements:
            self.spend()
            if isinstance(node, _FUNCTIONS):
                self._functions[node.name] = node
                self._called.discard(node.name)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                value = self.of(node.value, scope)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assign(target, value, node.value, scope)
            elif isinstance(node, ast.AugAssign):
                self._assign(node.target, self.of(ast.BinOp(node.target, node.op, node.value), scope), None, scope)
            elif isinstance(node, ast.Return):
                scope.setdefault("return", self.of(node.value, scope))
            elif isinstance(node, ast.Expr | ast.Assert):
                self.of(node.value if isinstance(node, ast.Expr) else node.test, scope)
            else:
                self._run_block(node, scope)

    def _run_block(self, node: ast.stmt, scope: Scope) -> None:
        if isinstance(node, ast.If):
            test = self.of(node.test, scope)
            if test == GAP:
                self._run([*node.orelse, *node.body], scope)
            else:
                self._run(node.body if test else node.orelse, scope)
        elif isinstance(node, ast.For | ast.AsyncFor):
            for item in self.each(node.iter, scope)[:_MOST_ROUNDS]:
                scope |= bound(node.target, item)
                self._run(node.body, scope)
        elif isinstance(node, ast.With | ast.AsyncWith):
            for opened in node.items:
                value = self.of(opened.context_expr, scope)
                if opened.optional_vars:
                    self._assign(opened.optional_vars, value, opened.context_expr, scope)
            self._run(node.body, scope)
        elif isinstance(node, ast.Try | ast.While | ast.ClassDef):
            self._run(node.body, scope)

    def _assign(self, target: ast.expr, value: Any, source: ast.expr | None, scope: Scope) -> None:
        if isinstance(target, ast.Subscript):
            with contextlib.suppress(TypeError, LookupError):
                self.of(target.value, scope)[self.of(target.slice, scope)] = value
        if isinstance(source, ast.Call):
            self._makers[dotted(target)] = dotted(source.func)
        (self.names if dotted(target).startswith("self.") else scope).update(bound(target, value))
        scope |= bound(target, value)

    def _value(self, node: ast.expr | None, scope: Scope) -> Any:
        # In `post(url).json()["text"]` the request is made before the part that gives the value.
        if isinstance(node, ast.Attribute) and dotted(node).startswith("."):
            self.of(node.value, scope)
        return super()._value(node, scope)


def _salvaged(text: str) -> Iterator[tuple[int, ast.Module]]:
    """Yield the assignments and calls of a text that is no whole program, each with the number of lines above it."""
    position = counted = lines = failures = 0
    while (found := _STATEMENT.search(text, position)) and failures < _MOST_FAILURES and position <= len(text):
        position, code = found.end() + 1, found["code"]
        is_a_frame = text[max(0, found.start() - 400) : found.start() - 1].rpartition("\n")[2].count(", in ") > 0
        if is_a_frame or not ("=" in code or "(" in code):
            continue
        start = found.start("code")
        source = text[start : found.end()].rstrip("` ")
        if found["head"]:
            whole = bracketed(text, start)
            failures += whole is None
            source, end = whole or (source, found.end())
            position = max(position, end)
        source = re.sub(r"^(?:(?:async )?with |return |for \w+ in )", "", source)
        if tree := parsed(source):
            lines, counted = lines + text.count("\n", counted, start), start
            yield lines, tree
