"""Work out the value of a Python expression from literals and known names, and never run it.

>>> Values().of(ast.parse('{"text": "ab" * n, "url": f"{host}/v1"}', mode="eval").body, {"n": 2})
{'text': 'abab', 'url': '\\ufffc/v1'}
"""

from __future__ import annotations

import ast
import json
import operator
import re
import string
import textwrap
from collections.abc import Callable
from typing import Any

# It stands for a value that is not known, or for a part of a string.
GAP = "\ufffc"
Scope = dict[str, Any]
_MOST_STEPS, _MOST_MADE, _LARGEST_NUMBER, _LARGEST_POWER = 300_000, 8_000_000, 1 << 70, 70
_JSON_NAMES = {"true": True, "false": False, "null": None}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.BitOr: operator.or_},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Eq: operator.eq, ast.NotEq: operator.ne},
    **{ast.Is: operator.is_, ast.IsNot: operator.is_not, ast.Lt: operator.lt, ast.Gt: operator.gt},
    ast.Pow: lambda base, power: base ** operator.index(power),  # a root could be complex
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"dict": dict, "list": list, "tuple": list, "len": len, "int": int, "float": float, "dedent": textwrap.dedent},
    **{"loads": json.loads, "deepcopy": lambda value: value, "enumerate": lambda items: [*map(list, enumerate(items))]},
    **dict.fromkeys(("getenv", "environ.get"), lambda name, usual=GAP: usual),
}
_METHODS = {str: ("strip", "rstrip", "lstrip", "lower"), list: ("append", "copy"), dict: ("copy", "get", "update")}
# The engines' and the clients' classes that only hold their keywords.
_HOLDERS = re.compile(r"\w*(?:Params|Prompt|Param)")


class TooLargeError(Exception):
    """The code takes more steps, or makes more text, than any request needs."""


class Values:
    """Evaluates expressions, within one budget."""

    def __init__(self) -> None:
        self._steps = self._made = 0

    def of(self, node: ast.expr | None, scope: Scope) -> Any:
        """Return an expression's value, or GAP. Raises TooLargeError."""
        self.spend()
        try:
            return self._value(node, scope)
        except (TypeError, ValueError, LookupError, ArithmeticError, RecursionError):
            return GAP

    def spend(self, size: int = 0) -> None:
        """Count a step, which makes so many characters or items."""
        self._steps, self._made = self._steps + 1, self._made + size
        if self._steps > _MOST_STEPS or self._made > _MOST_MADE:
            raise TooLargeError

    def as_json(self, value: Any) -> str:
        """Return a value as JSON. A list that holds another many times is small, and its JSON need not be."""
        pieces = []
        for piece in json.JSONEncoder(ensure_ascii=False, default=lambda _: GAP).iterencode(value):
            self.spend(len(piece))
            pieces.append(piece)
        return "".join(pieces)

    def call(self, node: ast.Call, arguments: list[Any], keywords: Scope, scope: Scope) -> Any:
        """Return what a call gives, if it is one of a few that only make data."""
        name = dotted(node.func)
        last = name.rpartition(".")[2]
        if _HOLDERS.fullmatch(last):
            return keywords
        if last == "dumps":
            return self.as_json(arguments[0])
        if name == "range":
            self.spend(len(range(*arguments)))
            return list(range(*arguments))
        if function := _FUNCTIONS.get(last) or _FUNCTIONS.get(name.removeprefix("os.")):
            if GAP in arguments or (last == "len" and any(map(_is_partly_unknown, arguments))):
                return GAP
            self.spend(sum(len(one) for one in arguments if isinstance(one, str | list | dict)))
            return function(*arguments, **keywords)
        owner = self.of(node.func.value, scope) if isinstance(node.func, ast.Attribute) else GAP
        return self._method(owner, last, arguments, keywords)

    def _method(self, owner: Any, name: str, arguments: list[Any], keywords: Scope) -> Any:
        if owner == GAP or not isinstance(owner, str | list | dict):
            return GAP
        self.spend(len(owner))
        if name == "encode":
            return owner
        if name == "join" and isinstance(owner, str):
            self.spend(sum(len(piece) + len(owner) for piece in arguments[0]))
            return owner.join(arguments[0])
        if name == "format" and isinstance(owner, str):
            return self._formatted(owner, arguments, keywords)
        is_known = name in _METHODS[type(owner)] and not (isinstance(owner, str) and arguments)
        return getattr(owner, name)(*arguments, **keywords) if is_known else GAP

    def _formatted(self, template: str, arguments: list[Any], keywords: Scope) -> str:
        """`str.format` itself would follow attributes, and pad to any width."""
        given = {str(place): value for place, value in enumerate(arguments)} | keywords
        in_order = iter(arguments)
        pieces = []
        for literal, name, layout, conversion in string.Formatter().parse(template):
            pieces.append(literal)
            if name is not None:
                value = given.get(name, GAP) if name else next(in_order, GAP)
                pieces.append(GAP if layout or conversion else self._text(value))
        return "".join(pieces)

    def _value(self, node: ast.expr | None, scope: Scope) -> Any:
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, str | int | float | None) else GAP
        if isinstance(node, ast.Name | ast.Attribute):
            return scope.get(dotted(node), _JSON_NAMES.get(dotted(node), GAP))
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            return self._items(node.elts, scope)
        if isinstance(node, ast.Dict):
            return self._members(
                [(key and self.of(key, scope), value) for key, value in zip(node.keys, node.values, strict=True)], scope
            )
        if isinstance(node, ast.JoinedStr):
            return "".join(self._text(self.of(part, scope)) for part in node.values)
        if isinstance(node, ast.FormattedValue) and (node.format_spec or node.conversion != -1):
            return GAP
        if isinstance(node, ast.FormattedValue | ast.Await):
            return self.of(node.value, scope)
        if isinstance(node, ast.Call):
            keywords = self._members([(keyword.arg, keyword.value) for keyword in node.keywords], scope)
            return self.call(node, self._items(node.args, scope), keywords, scope)
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            return self._comprehension(node.elt, node.generators, scope)
        return self._computed(node, scope)

    def _comprehension(self, element: ast.expr, loops: list[ast.comprehension], scope: Scope) -> list[Any]:
        if not loops:
            return [self.of(element, scope)]
        loop = loops[0]
        values: list[Any] = []
        for item in self.each(loop.iter, scope):
            inner = {**scope, **bound(loop.target, item)}
            tests = [self.of(test, inner) for test in loop.ifs]
            if all(tests):  # GAP is true, so a request in the element is still seen
                made = self._comprehension(element, loops[1:], inner)
                values += [GAP] if GAP in tests else made
        return values

    def _computed(self, node: ast.expr | None, scope: Scope) -> Any:
        if isinstance(node, ast.BinOp):
            return self._operated(node.op, self.of(node.left, scope), self.of(node.right, scope))
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            sides = self.of(node.left, scope), self.of(node.comparators[0], scope)
            if any(isinstance(side, str) and GAP in side for side in sides):
                return GAP
            # Two lists that each hold another many times could take for ever.
            return GAP if all(isinstance(side, list | dict) for side in sides) else self._operated(node.ops[0], *sides)
        if isinstance(node, ast.UnaryOp) and (value := self.of(node.operand, scope)) != GAP:
            if isinstance(node.op, ast.USub):
                return -value
            return not value if isinstance(node.op, ast.Not) else GAP
        if isinstance(node, ast.IfExp) and (test := self.of(node.test, scope)) != GAP:
            return self.of(node.body if test else node.orelse, scope)
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
            for operand in node.values:
                if value := self.of(operand, scope):
                    break
            return value
        if isinstance(node, ast.Subscript) and not isinstance(whole := self.of(node.value, scope), str):
            return whole[self.of(node.slice, scope)]
        return GAP

    def each(self, node: ast.expr, scope: Scope) -> list[Any]:
        """Return what a loop goes through. If that is not known, it is one unknown item."""
        items = self.of(node, scope)
        items = list(items) if isinstance(items, list | dict) else [GAP]
        self.spend(len(items) * (1 + len(scope) // 50))  # each round copies the scope
        return items

    def _operated(self, operation: ast.AST, left: Any, right: Any) -> Any:
        if GAP in (left, right) and not isinstance(operation, ast.Add):
            return left + GAP if isinstance(operation, ast.Mult) and isinstance(left, str) and left != GAP else GAP
        if isinstance(operation, ast.Pow) and (abs(right) > _LARGEST_POWER or abs(left) > _LARGEST_NUMBER):
            return GAP
        sizes = [len(one) for one in (left, right) if isinstance(one, str | list | dict)]
        times = [one for one in (left, right) if isinstance(one, int) and isinstance(operation, ast.Mult)]
        self.spend(sum(sizes) * max([1, *times]))
        result = _OPERATORS[type(operation)](left, right)
        return GAP if isinstance(result, int) and abs(result) > _LARGEST_NUMBER else result

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        items = []
        for node in nodes:
            items += self.each(node.value, scope) if isinstance(node, ast.Starred) else [self.of(node, scope)]
        return items

    def _members(self, pairs: list[tuple[Any, ast.expr]], scope: Scope) -> Scope:
        """A pair with no key is `**more`. If that is not known, the result has GAP as a key."""
        members: Scope = {}
        for key, node in pairs:
            value = self.of(node, scope)
            more = {key: value}
            if key is None:  # `**value`
                more = value if isinstance(value, dict) else {GAP: GAP}
            self.spend(len(more))
            members |= more
        return members

    def _text(self, value: Any) -> str:
        if not isinstance(value, str | int | float | None):
            self.as_json(value)  # it stops at a value that is too large to print
        text = str(value)
        self.spend(len(text))
        return text


def _is_partly_unknown(value: Any) -> bool:
    return isinstance(value, str | list | dict) and GAP in value


def dotted(node: ast.expr) -> str:
    """Return a name such as `client.chat.create`. What is not a name before the first dot is left empty."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def bound(target: ast.expr, value: Any) -> Scope:
    """Return the names that an assignment sets."""
    if not isinstance(target, ast.Tuple | ast.List):
        return {dotted(target): value} if dotted(target) else {}
    values = value if isinstance(value, list) and len(value) == len(target.elts) else [GAP] * len(target.elts)
    return {
        name: one for part, item in zip(target.elts, values, strict=True) for name, one in bound(part, item).items()
    }
