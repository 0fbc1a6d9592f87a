"""The one supervisor of child processes, which may hang, crash or start others. `collect --quick` times its import."""

from __future__ import annotations

import contextlib
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from diagtools.util.locations import PACKAGE_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

_log = logging.getLogger(__name__)
_MOST_LINES, _MOST_CHARACTERS = 20_000, 1 << 27  # of a child that never stops printing
_MARK = "DIAGTOOLS_JOB"


class Child:
    """A program in a process group of its own. Raises OSError if it cannot start.

    Its standard error goes to `log`, or nowhere. With `replies`, its standard output is kept for `read_line`;
    without, that goes to `log` too. With `listens`, `send` writes to its standard input.
    It inherits the open files in `descriptors`.
    """

    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        *,
        log: IO[bytes] | None = None,
        replies: bool = True,
        listens: bool = False,
        folder: str | None = None,
        descriptors: Sequence[int] = (),
    ) -> None:
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE if listens else subprocess.DEVNULL,
            stdout=subprocess.PIPE if replies else log or subprocess.DEVNULL,
            stderr=log or subprocess.DEVNULL,
            env=variables,
            cwd=folder,
            pass_fds=descriptors,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self.pid = self._process.pid
        _log.debug("started child %d: %s", self._process.pid, " ".join(command))
        if replies:
            threading.Thread(target=self._gather_lines, daemon=True).start()

    def _gather_lines(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            lines = characters = 0
            while line := output.readline(_MOST_CHARACTERS):
                lines, characters = lines + 1, characters + len(line)
                if lines <= _MOST_LINES and characters < _MOST_CHARACTERS:
                    self._lines.put(line)
        status = self._process.wait()
        _log.debug("child %d %s", self._process.pid, how_it_ended(status))
        self._lines.put("")

    @property
    def status(self) -> int | None:
        """The exit status, or minus the signal that killed it. None while it runs."""
        return self._process.poll()

    def read_line(self, seconds: float) -> str | None:
        """Return the next line that it printed, "" once it has ended, or None if neither comes in time."""
        try:
            line = self._lines.get(timeout=max(0, seconds))
        except queue.Empty:
            return None
        if not line:
            self._lines.put(line)  # for the next call
        return line

    def send(self, line: str) -> None:
        """Write a line to it. If it is dead, that shows as the end of its replies."""
        with contextlib.suppress(OSError):
            print(line, file=self._process.stdin, flush=True)

    def close_input(self) -> None:
        """Tell a child that listens that no more will come."""
        if self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.close()

    def wait(self, seconds: float) -> None:
        """Wait for its end, but no longer than this: a process that is stuck in the GPU driver cannot be killed."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def kill(self) -> None:
        """Kill it and its process group, and do not wait."""
        _log.debug("killing child %d", self._process.pid)
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()
        self.close_input()


def how_it_ended(status: int) -> str:
    """Describe an exit status, in words that follow "it" or "the child".

    >>> how_it_ended(3)
    'exited with status 3'
    """
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


@contextlib.contextmanager
def killing_descendants() -> Iterator[dict[str, str]]:
    """Yield a variable for children. Every process that inherits it is killed when the block ends, or when we die."""
    token = os.urandom(8).hex()
    script = str(Path(PACKAGE_FOLDER, "util", "process_guard.py"))
    guard = Child([sys.executable, "-I", script, f"{_MARK}={token}"], os.environ, replies=False, listens=True)
    try:
        yield {_MARK: token}
    finally:
        guard.close_input()
        guard.wait(30)
