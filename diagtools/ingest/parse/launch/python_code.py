"""The launches in a pasted Python script: `LLM(...)`, a list of arguments, and the variables that they use.

>>> line = Line("script", 1, 'llm = vllm.LLM("org/m", tensor_parallel_size=4)')
>>> launch, _ = PythonScript().read_call(ENGINE_CALL.fullmatch(line.text)["call"], line, following=[])
>>> launch.command, {name: fact.value for name, fact in launch.settings.items()}
('LLM(...)', {'model': 'org/m', 'tensor_parallel_size': '4'})
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from diagtools.facts.fact import Fact
from diagtools.facts.launch import Launch
from diagtools.ingest.parse.launch.command_words import Word, unknown_word, word_of
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.ingest.parse.options import flatten, parse_expression
from diagtools.ingest.parse.prose.introductions import ENGINE_VARIABLE
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import code

ENGINE_CALL = lazy_pattern(
    r"""(?: [\w.]+[ ]?=[ ]? | return[ ] | with[ ] )?
        (?: [\w.]+\( )?    # an outer call
        (?: vllm\. )?
        (?P<call> (?: LLM | (?:Async)?EngineArgs | (?:sgl|sglang)\.Engine ) \( .* )""",
    re.VERBOSE,
)
_ENVIRON = lazy_pattern(r"""(?:os\.environ|\w*env\w*)\[["'](?P<name>[A-Z]\w*)["']\] ?= ?(?P<value>.+)""")
# Samples: os.environ.setdefault("A_B", "1"), os.environ.update({"A_B": "1"}), and such an entry on a line of its own
_ENTRY = lazy_pattern(rf"""["'](?P<name>{ENGINE_VARIABLE})["'][:,] ?(?P<value>"[^"]*"|'[^']*'|[^,}})]+)""")
_ASSIGNMENT = lazy_pattern(r"(?P<name>[A-Za-z_]\w*)(?P<space> ?)= ?(?P<value>.+)")


class PythonScript:
    """A pasted Python script as far as it has been read, with the values of its variables."""

    def __init__(self) -> None:
        self._variables: dict[str, Fact] = {}

    def value(self, source: str, line: Line) -> Fact:
        """Return the value of an expression, which is unknown unless it is a literal or a known variable."""
        node = parse_expression(source)
        values = dict(flatten("value", node, line.place, self._variables)) if node else {}
        return values.get("value", Fact(None, line.place, note="it is computed at run time"))

    def variables_set_by(self, line: Line) -> dict[str, Fact]:
        """Return the environment variables that a line sets."""
        found = [_ENVIRON.fullmatch(line.text)]
        if re.match(r"""os\.environ\.(?:update|setdefault)\(|["']\w+["']: """, line.text):
            found = list(_ENTRY.finditer(line.text))
        return {entry["name"]: self.value(entry["value"], line) for entry in found if entry}

    def assign(self, text: str, line: Line) -> bool:
        """Record the variable that a line assigns, and return whether the line can only be Python.

        A shell allows no space before `=`.
        """
        assignment = _ASSIGNMENT.fullmatch(text)
        if assignment is None:
            return False
        value = self.value(assignment["value"], line)
        if self._variables.get(assignment["name"], value).value != value.value:
            value = Fact(None, line.place, note="the script gives it several values")
        self._variables[assignment["name"]] = value
        return bool(assignment["space"])

    def read_call(self, source: str, line: Line, following: Sequence[Line]) -> tuple[Launch, int]:
        """Return the launch for the call that starts with `source`, and how many more lines the call takes."""
        name = source.partition("(")[0] + "(...)"
        node, taken = _bracketed(source, following, "()")
        if not isinstance(node, ast.Call):
            return Launch(name, {}, line.place, unread=(f"the call on line {line.number}",)), 0
        settings = dict(flatten("model", node.args[0], line.place, self._variables)) if node.args else {}
        settings.update(flatten("", node, line.place, self._variables))
        unread = [code(f"**{_name_in(keyword.value)}") for keyword in node.keywords if keyword.arg is None]
        if any(isinstance(given, ast.Constant) and given.value is Ellipsis for given in node.args):
            unread.append("what is left out")
        return Launch(name, settings, line.place, unread=tuple(unread)), taken

    def read_list(self, source: str, line: Line, following: Sequence[Line]) -> tuple[list[Word], int]:
        """Return the words of the list that starts with `source`, as for `subprocess` or a Dockerfile's `CMD`."""
        node, taken = _bracketed(source, following, "[]")
        words = []
        for item in node.elts if isinstance(node, ast.List) else ():
            if isinstance(item, ast.Call) and _name_in(item.func) == "str" and item.args:
                item = item.args[0]
            value = dict(flatten("value", item, line.place, self._variables)).get("value", Fact(None)).value
            if isinstance(item, ast.Starred):
                words.append(word_of("…", line.place))
            elif isinstance(item, ast.JoinedStr):  # its fields read as placeholders
                words.append(word_of(ast.unparse(item)[2:-1], line.place))
            elif value is None:
                words.append(unknown_word(f"{{{_name_in(item)}}}", _name_in(item), line.place))
            else:
                words.append(word_of(value, line.place))
        return words, taken


def _name_in(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else "expression"


def _bracketed(source: str, following: Sequence[Line], brackets: str) -> tuple[ast.expr | None, int]:
    """Return the expression that ends at a closing bracket, and how many more lines it takes."""
    texts, opening, closing = [source], brackets[0], brackets[1]
    depth = source.count(opening) - source.count(closing)
    for line in following:
        if depth <= 0 or ENGINE_CALL.match(line.text):
            break
        # A call that was cut short with `...` is still read.
        texts.append(re.sub(r"^\s*\.\.\.,?\s*$", "**more,", line.text) if opening == "(" else line.text)
        depth += line.text.count(opening) - line.text.count(closing)
    source = re.sub(r"(?<=,) *\.\.\. *(?=\))", " **more", "\n".join(texts))
    # It may itself be an argument, with more brackets after its own.
    for end in [match.end() for match in re.finditer(re.escape(closing), source)][-3:]:
        if node := parse_expression(source[:end]):
            return node, len(texts) - 1
    return None, 0
