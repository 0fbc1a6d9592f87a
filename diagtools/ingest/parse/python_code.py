"""The settings in a pasted Python script: `LLM(...)`, `os.environ` and plain variables. Nothing is run."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from diagtools.facts.fact import Fact
from diagtools.facts.launch import Launch
from diagtools.ingest.parse.options import flatten, parse_expression
from diagtools.ingest.parse.report_lines import Line

ENGINE_CALL = re.compile(
    r"(?:[\w.]+ ?= ?|return |with )?(?:[\w.]+\()?(?:vllm\.)?((?:LLM|(?:Async)?EngineArgs|(?:sgl|sglang)\.Engine)\(.*)"
)
ENVIRON = re.compile(r"""os\.environ\[["'](\w+)["']\] ?= ?(.+)""")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)( ?)= ?(.+)")


class PythonScript:
    def __init__(self) -> None:
        self._variables: dict[str, Fact] = {}

    def value(self, source: str, line: Line) -> Fact:
        node = parse_expression(source)
        values = dict(flatten("value", node, line.place, self._variables)) if node else {}
        return values.get("value", Fact(None, line.place, note="it is computed at run time"))

    def assign(self, text: str, line: Line) -> bool:
        """Note a variable. True if the line cannot also be shell, which allows no space before `=`."""
        assignment = _ASSIGNMENT.fullmatch(text)
        if assignment is None:
            return False
        value = self.value(assignment[3], line)
        if self._variables.get(assignment[1], value).value != value.value:
            value = Fact(None, line.place, note="the script gives it several values")
        self._variables[assignment[1]] = value
        return bool(assignment[2])

    def read_call(self, source: str, line: Line, following: Sequence[Line]) -> tuple[Launch | None, int]:
        """The call that starts with `source`, and how many more lines it takes."""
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
