"""`process_guard.py MARK`: once stdin closes, kill every process whose environment holds MARK.

A process group would not do: ninja and torchrun give their children groups of their own. And since the
parent's death closes stdin too, this also works when a notebook's kernel is killed.
"""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

_PATIENCE_SECONDS = 10


def _marked(mark: bytes) -> list[int]:
    found = []
    for variables in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark in variables.read_bytes().split(b"\0"):
                found.append(int(variables.parent.name))
    return found


def main(mark: str) -> None:
    """Wait until standard input closes, then kill the marked processes until none is left."""
    sys.stdin.read()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (processes := _marked(mark.encode())) and time.monotonic() < deadline:
        for process in processes:
            with contextlib.suppress(OSError):
                os.kill(process, signal.SIGKILL)
        time.sleep(0.05)


if __name__ == "__main__":
    main(sys.argv[1])
