"""Read the lines of systemd, supervisord, a Dockerfile or a notebook as the shell that they stand for.

>>> texts = ["command=/bin/vllm serve m", 'environment=A="0,1",B=2', "%env C=3"]
>>> [line.text for line in as_shell([Line("unit", number, text) for number, text in enumerate(texts)])]
['export A="0,1" B=2', '/bin/vllm serve m', 'export C=3']
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.lazy_pattern import lazy_pattern

_STARTS = ("ExecStart", "command", "Environment=", "environment", "ENV ", "%env ")
_COMMAND = lazy_pattern(r"(?:ExecStart=[-@+!]?|command ?= ?(?=[\w/.~-]+ ))(.*)")
_VARIABLES = lazy_pattern(r"(?P<of_a_service>[Ee]nvironment ?= ?)?(?:ENV +|%env +)?(?P<pairs>\"?[A-Z]\w*[= ].*)")
_REACH = 15  # lines


def as_shell(lines: Sequence[Line]) -> list[Line]:
    """Return the lines with such commands and variables in the shell's words. Each keeps its place."""
    result: list[Line] = []
    command_at = -_REACH
    for line in lines:
        text = line.text.strip()
        if not text.startswith(_STARTS):
            result.append(line)
        elif command := _COMMAND.fullmatch(text):
            command_at = len(result)
            result.append(dataclasses.replace(line, text=command[1]))
        elif (found := _VARIABLES.fullmatch(text)) and found.start("pairs"):
            pairs = re.sub(r"^(\w+) ", r"\1=", found["pairs"])  # ENV A 1
            pairs = re.sub(r'(?<!\S)"(\w+)=', r'\1="', re.sub(r", ?(?=[A-Z]\w*=)", " ", pairs))
            # A service's variables hold wherever they stand.
            is_below = found["of_a_service"] and len(result) - command_at < _REACH
            result.insert(command_at if is_below else len(result), dataclasses.replace(line, text=f"export {pairs}"))
        else:
            result.append(line)
    return result
