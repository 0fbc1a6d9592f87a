"""Children that all run at once, share one deadline, and may hang, crash or not exist."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence

_RUNNER = os.path.join(os.path.dirname(__file__), "probes", "run_probe.py")
_MAX_LINES = 20_000


class Child:
    """A program whose output is gathered as it comes, so that a hang loses only what was still to come."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], seconds: float) -> None:
        self.lines: list[str] = []
        self.not_found = self.timed_out = False
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._trouble: str | None = None
        self._ended = threading.Event()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=variables,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            self.not_found = isinstance(error, FileNotFoundError | NotADirectoryError)
            self._trouble = (error.strerror or str(error)).lower()
            self._ended.set()
        else:
            threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                if len(self.lines) < _MAX_LINES:
                    self.lines.append(line)
                if line.startswith("['done'"):
                    self._ended.set()  # the driver takes its time to let a process go
        status = self._process.wait()
        if status and not self._ended.is_set():
            killed = status < 0 and f"was killed by signal {-status} ({signal.strsignal(-status)})"
            self._trouble = f"it {killed or f'exited with status {status}'}"
        self._ended.set()

    def is_running(self, after: float = 0) -> bool:
        return not self._ended.wait(max(0, min(after, self._deadline - time.monotonic())))

    def finish(self) -> str | None:
        """Wait until the deadline at most. Returns what went wrong, if anything did."""
        if self.is_running(after=self._seconds):
            self.timed_out, self._trouble = True, f"no answer within {self._seconds:g} s"
            self.stop()
        return self._trouble

    def stop(self) -> None:
        # Never waited for: a process stuck in the driver cannot be killed.
        if not self._ended.is_set():
            self._ended.set()
            with contextlib.suppress(OSError):
                if hasattr(os, "killpg"):
                    os.killpg(self._process.pid, signal.SIGKILL)
                else:
                    self._process.kill()


class Children(contextlib.AbstractContextManager["Children"]):
    def __init__(self, seconds: float, variables: Mapping[str, str] = os.environ) -> None:
        self.seconds, self.variables = seconds, dict(variables)
        self._started: dict[tuple[str, ...], Child] = {}

    def tool(self, *command: str) -> Child:
        """Start a program, or return it if it is started already. Its output is in English."""
        return self._start(command, {**self.variables, "LC_ALL": "C"})

    def probe(self, python: Sequence[str], name: str, *arguments: str) -> Child:
        return self._start((*python, _RUNNER, name, str(self.seconds), *arguments), self.variables)

    def _start(self, command: tuple[str, ...], variables: Mapping[str, str]) -> Child:
        if command not in self._started:
            self._started[command] = Child(command, variables, self.seconds)
        return self._started[command]

    def __exit__(self, *error: object) -> None:
        for child in self._started.values():
            child.stop()
