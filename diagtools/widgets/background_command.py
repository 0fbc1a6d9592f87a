"""A job of a panel. Its commands get their own process, so the kernel stays free and Cancel stops all of it."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from diagtools.output.export.output_path import write_whole
from diagtools.util.errors import InputError
from diagtools.util.interpreters import variables_that_find_us
from diagtools.util.text import code
from diagtools.widgets.controls import free_name

_INTERRUPTED = (128 + signal.SIGINT, -signal.SIGINT)  # JupyterLab's own stop button reaches the kernel's children


class CancelledError(Exception):
    """Ends a job that was cancelled, or whose report is no longer the panel's."""


class Job:
    """One press of a button, from its start to its end or its cancel."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._process: subprocess.Popen[str] | None = None
        self.is_cancelled = False

    def cancel(self) -> None:
        """Stop the running command. It cleans up as after Ctrl-C."""
        self.is_cancelled = True
        if self._process:
            self._process.terminate()

    def go_on(self) -> None:
        """Raise `CancelledError` if the job was cancelled."""
        if self.is_cancelled:
            raise CancelledError

    def say(self, sentence: str) -> None:
        """Show how far the job is."""
        if not self.is_cancelled:
            self._say(sentence)

    def write_beside_the_notebook(self, stem: str, suffix: str, write: Callable[[Path], None]) -> str:
        """Have `write` make a file, and return a sentence that names it. After a cancel there is no file."""
        self.say("Writing…")
        with tempfile.TemporaryDirectory(prefix="diagtools-") as folder:
            write(draft := Path(folder, f"{stem}{suffix}"))
            self.go_on()
            write_whole(path := free_name(stem, suffix), draft.read_text(encoding="utf-8"))
        return f"Wrote {code(path)}, beside this notebook. Read it before you attach it."

    def results(self, doing: str, arguments: Sequence[str], given: object = None) -> list[Any]:
        """Run a diagtools command, and return the JSON documents that it prints. `given` is its input, as JSON data."""
        printed, _ = self.command(doing, [arguments[0], "--json", *arguments[1:]], given)
        return [json.loads(line) for line in printed.splitlines()]

    def command(self, doing: str, arguments: Sequence[str], given: object = None) -> tuple[str, str]:
        """Run a diagtools command. Return what it prints and, if its status is 1, its last message."""
        self.say(f"{doing}…")
        command, last = [sys.executable, "-m", "diagtools", *arguments], ""
        with tempfile.TemporaryFile("w+", encoding="utf-8") as output, tempfile.TemporaryFile() as stdin:
            stdin.write(json.dumps(given).encode())
            stdin.seek(0)
            streams: dict[str, Any] = {"stdin": stdin, "stdout": output, "stderr": subprocess.PIPE}
            with subprocess.Popen(command, **streams, errors="replace", env=variables_that_find_us()) as process:
                self._process = process
                if self.is_cancelled:  # before there was a process to stop
                    process.terminate()
                assert process.stderr
                for last in filter(None, map(str.strip, process.stderr)):
                    self.say(f"{doing}: {code(last)}")
            output.seek(0)
            printed = output.read()
        if self.is_cancelled or process.returncode in _INTERRUPTED:
            raise CancelledError
        if process.returncode not in (0, 1) or (process.returncode == 1 and not printed):
            raise InputError(last.removeprefix("diagtools: ") or f"it exited with status {process.returncode}")
        return printed, last if process.returncode else ""
