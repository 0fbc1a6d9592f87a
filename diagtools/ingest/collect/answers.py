"""What a probe or a program said, as facts that keep the reason for each gap."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Callable
from typing import Any

from diagtools.facts.fact import Fact, Place, absent
from diagtools.ingest.collect.probe_processes import ProbeProcess
from diagtools.util.text import printable, shorten

HERE = Place("this machine", 0)
SKIPPED = Fact(None, origin="measured", note="not checked with --quick", gap="skipped")


def _one_line(text: str) -> str:
    return shorten(" ".join(printable(text).split()), 600)


def measured(value: object) -> Fact:
    """Return a value as a fact that was measured on this machine."""
    return Fact(_one_line(str(value)), HERE, "measured")


def failed(reason: str | None) -> Fact:
    """Return an unknown fact, with the reason why it could not be measured."""
    return Fact(None, origin="measured", note=_one_line(reason or "no answer"))


def tool_fact(child: ProbeProcess, pattern: str) -> Fact:
    """Wait for a program, and return the first group of `pattern` in its output as a fact."""
    trouble = child.finish()
    if child.not_found:
        return absent("not found")
    found = re.search(pattern, "".join(child.lines))
    return measured(found[1]) if found else failed(trouble or "its output names no version")


class Answers:
    """All that one probe answered. Making it waits for the probe."""

    def __init__(self, child: ProbeProcess) -> None:
        trouble = child.finish()
        self._values: dict[str, Any] = {}
        self._reasons: dict[str, str] = {}
        for line in [line for line in child.lines if line.startswith("[")]:
            with contextlib.suppress(SyntaxError, ValueError, TypeError):  # a sitecustomize may print too
                key, value, reason = ast.literal_eval(line)
                self._values[key] = value
                if reason:
                    self._reasons[key] = reason
        self.timed_out = child.timed_out
        self.trouble = self._reasons.get("done", trouble)  # why the probe stopped early

    def get(self, key: str) -> Any:
        """Return an answer, or None if there is none."""
        return self._values.get(key)

    def reason(self, key: str) -> str:
        """Return why an answer is missing."""
        return self._reasons.get(key) or self._reasons.get("start") or self.trouble or "no answer"

    def fact(self, key: str, convert: Callable[[Any], object] = str) -> Fact:
        """Return an answer as a fact, or an unknown fact with the reason."""
        return failed(self.reason(key)) if self.get(key) is None else measured(convert(self.get(key)))
