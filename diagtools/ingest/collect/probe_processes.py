"""Probes and programs that all run at once, each with the same time limit."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from diagtools.util.processes import Child, how_it_ended

_RUNNER = str(Path(__file__).parent / "probes" / "run_probe.py")


class ProbeProcess:
    """One probe or program. What it prints is kept, so that a hang loses only what was still to come."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], seconds: float) -> None:
        self.lines: list[str] = []  # filled by `is_running` and `finish`
        self.not_found = self.timed_out = False
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._trouble: str | None = None
        self._child: Child | None = None  # while more may come from it
        try:
            self._child = Child(command, variables)
        except OSError as error:
            self.not_found = isinstance(error, FileNotFoundError | NotADirectoryError)
            self._trouble = (error.strerror or str(error)).lower()

    def is_running(self, after: float = 0) -> bool:
        """Read its output for up to `after` seconds, and say whether more may come."""
        until = min(time.monotonic() + after, self._deadline)
        while self._child:
            line = self._child.read_line(until - time.monotonic())
            if line is None:
                return True
            if line:
                self.lines.append(line)
            elif self._child.status:
                self._trouble = f"it {how_it_ended(self._child.status)}"
            # A probe says when it is done, because the driver is slow to let a process go.
            if not line or line.startswith("['done'"):
                self._child = None
        return False

    def finish(self) -> str | None:
        """Wait for its end or its time limit, and return what went wrong, if anything did."""
        if self.is_running(after=self._seconds):
            self.timed_out, self._trouble = True, f"no answer within {self._seconds:g} s"
            self.stop()
        return self._trouble

    def stop(self) -> None:
        """Kill it, unless it has ended."""
        if self.is_running() and self._child:
            self._child.kill()
            self._child = None


class Children(contextlib.AbstractContextManager["Children"]):
    """The probes and programs of one snapshot. Those that still run when the `with` block ends are killed."""

    def __init__(self, seconds: float, variables: Mapping[str, str] = os.environ) -> None:
        self.seconds, self.variables = seconds, dict(variables)
        self._started: dict[tuple[str, ...], ProbeProcess] = {}

    def tool(self, *command: str) -> ProbeProcess:
        """Start a program, or return it if it is started already. Its output is in English."""
        return self._start(command, {**self.variables, "LC_ALL": "C"})

    def probe(self, python: Sequence[str], name: str, *arguments: str) -> ProbeProcess:
        """Start one of the files in `probes/` on an interpreter."""
        return self._start((*python, _RUNNER, name, str(self.seconds), *arguments), self.variables)

    def _start(self, command: tuple[str, ...], variables: Mapping[str, str]) -> ProbeProcess:
        if command not in self._started:
            self._started[command] = ProbeProcess(command, variables, self.seconds)
        return self._started[command]

    def __exit__(self, *error: object) -> None:
        for process in self._started.values():
            process.stop()
