"""A diagtools command in the background, with its progress and a button that cancels it."""

from __future__ import annotations

import json
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from diagtools.util.errors import InputError
from diagtools.util.interpreters import variables_that_find_us
from diagtools.util.text import code
from diagtools.widgets.controls import Status, button

# A kernel may ignore Ctrl-C, which its children would inherit.
_MAIN = """
import signal, sys, diagtools.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(diagtools.cli.main())
"""
_STARTS_A_RUN = re.compile(r": (?:starting|running on the CPU)$")


class Task:
    """Runs one job at a time in the background, with a progress bar and a Cancel button.

    A command gets its own process, so the kernel stays free and Cancel reaches everything that it started.
    """

    def __init__(self, status: Status) -> None:
        self._status = status
        self._process: subprocess.Popen[str] | None = None
        self._busy = self._cancelled = False
        self._bar = ipywidgets.IntProgress(layout={"width": "14em"})
        self._cancel = button("Cancel", "stop", self.cancel)
        self.widget = ipywidgets.HBox([self._bar, self._cancel], layout={"display": "none"})
        self.starters: list[Any] = []  # the controls that are disabled while a job runs

    def run(self, arguments: Sequence[str], then: Callable[[list[Any]], None], runs: int = 1, stdin: str = "") -> None:
        """Start a diagtools command in the background, and pass the JSON documents that it prints to `then`."""
        self.call(lambda: self._command(arguments, then, stdin), runs)

    def call(self, action: Callable[[], None], runs: int = 1) -> None:
        """Start `action` in a thread, unless a job is running already. `runs` is the number of steps in the bar."""

        def work() -> None:
            try:
                self._status.guarded(action)()
            finally:
                self._set_busy(False)

        if not self._busy:
            self._bar.value, self._bar.max, self._cancelled = 0, runs + 1, False
            self._set_busy(True)
            threading.Thread(target=work, daemon=True).start()

    def cancel(self) -> None:
        """Interrupt the running command, as Ctrl-C would."""
        self._cancelled = True
        if self._process:
            self._process.send_signal(signal.SIGINT)

    def _set_busy(self, busy: bool) -> None:
        self._busy, self._process, self._cancel.disabled = busy, None, True
        self.widget.layout.display = "flex" if busy else "none"
        for starter in self.starters:
            starter.disabled = busy

    def _command(self, arguments: Sequence[str], then: Callable[[list[Any]], None], stdin: str) -> None:
        self._status.say("Starting…")
        command, last = [sys.executable, "-c", _MAIN, arguments[0], "--json", *arguments[1:]], ""
        with tempfile.TemporaryFile("w+", encoding="utf-8") as output, tempfile.TemporaryFile() as given:
            given.write(stdin.encode())
            given.seek(0)
            streams: dict[str, Any] = {"stdin": given, "stdout": output, "stderr": subprocess.PIPE}
            with subprocess.Popen(command, **streams, errors="replace", env=variables_that_find_us()) as process:
                self._process, self._cancel.disabled = process, False
                assert process.stderr
                for last in filter(None, map(str.strip, process.stderr)):
                    if _STARTS_A_RUN.search(last):
                        self._bar.value += 1
                    self._status.say(code(last))
            output.seek(0)
            printed = output.read()
        if self._cancelled or process.returncode in (130, -signal.SIGINT):
            self._status.say("Cancelled.")
        elif process.returncode not in (0, 1) or not printed:
            raise InputError(last.removeprefix("diagtools: ") or f"it exited with status {process.returncode}")
        else:
            then([json.loads(line) for line in printed.splitlines()])
