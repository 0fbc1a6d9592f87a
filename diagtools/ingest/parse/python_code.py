"""The settings in a pasted Python script: `LLM(...)`, `os.environ` and plain variables. Nothing is run.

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
from diagtools.ingest.parse.options import flatten, parse_expression
from diagtools.ingest.parse.report_lines import Line

ENGINE_CALL = re.compile(
    r"""(?: [\w.]+[ ]?=[ ]? | return[ ] | with[ ] )?
        (?: [\w.]+\( )?    # an outer call
        (?: vllm\. )?
        (?P<call> (?: LLM | (?:Async)?EngineArgs | (?:sgl|sglang)\.Engine ) \( .* )""",
    re.VERBOSE,
)
ENVIRON = re.compile(r"""os\.environ\[["'](?P<name>\w+)["']\] ?= ?(?P<value>.+)""")
_ASSIGNMENT = re.compile(r"(?P<name>[A-Za-z_]\w*)(?P<space> ?)= ?(?P<value>.+)")


class PythonScript:
    """A pasted Python script as far as it has been read, with the values of its variables."""

    def __init__(self) -> None:
        self._variables: dict[str, Fact] = {}

    def value(self, source: str, line: Line) -> Fact:
        """Return the value of an expression, which is unknown unless it is a literal or a known variable."""
        node = parse_expression(source)
        values = dict(flatten("value", node, line.place, self._variables)) if node else {}
        return values.get("value", Fact(None, line.place, note="it is computed at run time"))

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

    def read_call(self, source: str, line: Line, following: Sequence[Line]) -> tuple[Launch | None, int]:
        """Return the launch for the call that starts with `source`, and how many more lines the call takes."""
        taken = 0
        while _is_open(source) and taken < len(following) and not ENGINE_CALL.match(following[taken].text):
            source += "\n" + following[taken].text
            taken += 1
        # The call may itself be an argument, with more brackets after its own.
        for end in [match.end() for match in re.finditer(r"\)", source)][-3:]:
            if isinstance(node := parse_expression(source[:end]), ast.Call):
                settings = dict(flatten("model", node.args[0], line.place, self._variables)) if node.args else {}
                settings.update(flatten("", node, line.place, self._variables))
                return Launch(source.partition("(")[0] + "(...)", settings, line.place), taken
        return None, 0


def _is_open(source: str) -> bool:
    return source.count("(") > source.count(")")
