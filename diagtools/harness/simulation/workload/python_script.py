"""Run the triager's or the report's Python, and tell how it ended and what it printed."""

from __future__ import annotations

import os
import runpy
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.observers import heard_errors
from diagtools.harness.simulation.observers.frame_facts import short
from diagtools.harness.simulation.patching import around

_LONGEST_OUTPUT, _MOST_WRITES = 100_000, 2000


class _Printed:
    """Standard output. The engine's log and its other processes write there too, and are left out."""

    def __init__(self) -> None:
        self._process, self._line, self._length, self._writes = os.getpid(), "", 0, 0

    def write(self, text: str) -> int:
        is_a_log = sys._getframe(1).f_globals.get("__name__") == "logging"  # noqa: SLF001
        if os.getpid() == self._process and not is_a_log and self._length < _LONGEST_OUTPUT:
            self._line += text[:_LONGEST_OUTPUT]
            self._length += len(text)
            if "\n" in text and self._writes < _MOST_WRITES:  # at once, since the script may be killed
                self.tell()
        return sys.stderr.write(text)

    def tell(self) -> None:
        ledger.tell(printed=short(self._line))
        self._line, self._writes = "", self._writes + 1

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


# The script shares this process with the simulation, so a hostile one could fake its own result.
def run(source: str, name: str) -> NoReturn:
    """Run the source as the main program of this process, and exit with its status."""
    file = Path.home() / name
    file.write_text(source, encoding="utf-8")
    printed, status = _Printed(), 0
    sys.argv, sys.stdout = [name], printed
    try:
        runpy.run_path(str(file), run_name="__main__")  # upstream's
        for thread in threading.enumerate():
            if thread is not threading.current_thread() and not thread.daemon and _is_the_scripts(thread):
                thread.join()
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code not in (None, 0):
            status = error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1
            heard_errors.heard(error, "ended-script")
            traceback.print_exception(error)
    printed.tell()
    ledger.finish(script_status=status)


def _is_the_scripts(thread: threading.Thread) -> bool:
    """Python waits for a program's threads. The engine's end only when it shuts down."""
    target = getattr(thread, "_target", None) or type(thread)
    return getattr(target, "__module__", None) == "__main__"


def with_our_model(arguments: dict[str, Any], name: str, job: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a script's engine, with our copy of the model under this name."""
    if job["workload"]["script"] is None or arguments.get(name) in (None, job["model"]):
        return arguments
    ledger.stand_in("the replay's model, in place of the folder or the name that the script gives")
    return {**arguments, name: job["model"]}


def send_everything_to(port: int) -> None:
    """Whatever host and port a client names, it reaches this one."""
    here = ("127.0.0.1", port)
    os.environ.update(OPENAI_BASE_URL=f"http://localhost:{port}/v1", ANTHROPIC_BASE_URL=f"http://localhost:{port}")
    os.environ.update(OPENAI_API_KEY="none", ANTHROPIC_API_KEY="none")

    @around(socket, "getaddrinfo")
    def look_up(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return original(*here, socket.AF_INET, socket.SOCK_STREAM)

    for name in ("connect", "connect_ex"):  # asyncio looks up nothing for an address in numbers

        @around(socket.socket, name)
        def connect(original: Callable[..., Any], caller: socket.socket, address: Any) -> Any:
            return original(caller, here if caller.family == socket.AF_INET else address)
