"""Run a program in the sandbox, within limits, and leave none of its processes behind."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from diagtools.tasks.replay.sandbox.bubblewrap import IN_MEMORY, why_no_sandbox, wrapped
from diagtools.tasks.replay.sandbox.run_limits import Limits, Meter
from diagtools.util.process_tree import ProcessTree
from diagtools.util.processes import Child, killing_descendants

__all__ = ["Confined", "Limits", "confined", "why_no_sandbox"]

_WATCH_SECONDS = 0.1
_SIGNALLED = 128  # bubblewrap exits with this plus the signal that killed its program
# The engines name their processes with setproctitle, which would write over the mark by which they are found.
_KEEP_THE_MARK = {"SPT_NOENV": "1"}


class Confined:
    """A running program. A thread kills all its processes once it is over a limit, or its first process has ended."""

    def __init__(self, child: Child, tree: ProcessTree, meter: Meter, *, sandboxed: bool) -> None:
        self.sandboxed = sandboxed
        self._child, self._tree, self._meter = child, tree, meter
        self._exceeded: str | None = None
        self._ending = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def read_line(self, seconds: float) -> str | None:
        """Return the next line that it printed, "" once it has ended, or None if neither comes in time."""
        return self._child.read_line(seconds)

    @property
    def status(self) -> int | None:
        """The exit status, or minus the signal that killed it. None while it runs."""
        status = self._child.status
        if self.sandboxed and status and _SIGNALLED < status < _SIGNALLED + signal.NSIG:
            return _SIGNALLED - status
        return status

    @property
    def peak_bytes(self) -> int:
        """The most memory that its processes were seen to hold together, as PSS."""
        return self._meter.peak_bytes

    def exceeded(self) -> str | None:
        """Return the limit for which it was killed, such as "it took more than 12 GiB of memory"."""
        return self._exceeded

    def end(self) -> None:
        """Kill every process of the run, and wait until they are gone."""
        self._ending.set()
        self._watcher.join()

    def _watch(self) -> None:
        try:
            while not (self._exceeded or self._ending.wait(_WATCH_SECONDS)) and self._child.status is None:
                self._exceeded = self._meter.what_is_exceeded(self._tree.resident_bytes())
        finally:
            self._tree.kill()
            self._child.kill()
            self._child.wait(1)


@contextlib.contextmanager
def confined(
    command: Sequence[str],
    variables: Mapping[str, str],
    *,
    home: Path,
    folder: Path,
    readable: Sequence[str],
    log: IO[bytes],
    limits: Limits | None = None,
) -> Iterator[Confined]:
    """Run a command in `folder`, with only these variables, until the block ends. The caller keeps the time.

    It may write to `home`, and read the system's libraries, our interpreter, our package and `readable`.
    Where `why_no_sandbox` gives a cause, only the limits hold.
    """
    limits = limits or Limits()
    sandboxed = why_no_sandbox() is None
    meter = Meter(limits, home, log, IN_MEMORY if sandboxed else ())
    with killing_descendants() as mark:
        if sandboxed:
            with wrapped(
                command, variables, home=home, folder=folder, readable=readable, scratch_bytes=limits.memory_bytes
            ) as (whole, descriptors):
                child = Child(whole, mark, log=log, descriptors=descriptors)
        else:
            child = Child(command, {**variables, **mark, **_KEEP_THE_MARK}, log=log, folder=str(folder))
        ((name, token),) = mark.items()
        run = Confined(child, ProcessTree(child.pid, f"{name}={token}"), meter, sandboxed=sandboxed)
        try:
            yield run
        finally:
            run.end()
