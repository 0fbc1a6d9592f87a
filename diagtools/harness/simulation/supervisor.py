"""The first process of a run. It starts the engine, gives it its workload, and sees whether it has failed or hangs."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import re
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.observers import heard_errors
from diagtools.harness.simulation.observers.frame_facts import short
from diagtools.harness.simulation.workload import exchanges, proxy, python_script

_TICK = 0.05
# With no import, kernel or large tensor for so long, the engine hangs. On a busy host a process can be slow for any
# time, so an engine that computes is measured in its CPU seconds.
_QUIET_SECONDS, _BUSY_SECONDS = 20, 60
_SECONDS_AFTER_AN_ERROR = 4
_IDLE_SHARE = 0.3  # of one core; the engines poll while they wait
_GROWTH = 256 << 20
_SHOW_STACKS = signal.SIGRTMIN + 5  # the engines have their own uses for SIGUSR1
_LONGEST_STACKS = 8000


def supervise(job: dict[str, Any], start_engine: Callable[[], None], simulate: Callable[[], Any]) -> None:
    """Run the engine or a script in a fork, and return when the run is over. The parent then ends every process."""
    folder, workload = Path.home() / "stacks", job["workload"]
    folder.mkdir()
    os.register_at_fork(after_in_child=lambda: _show_stacks_in(folder))
    programs = {_forked(start_engine): "engine_status" if workload["script"] is None else "script_status"}
    if workload["client"] is not None:
        listener = socket.create_server(("127.0.0.1", job["usual_port"]))
        programs[_forked(lambda: _run_client(job, simulate))] = "script_status"
        threading.Thread(target=proxy.for_a_client, args=(listener, job["port"]), daemon=True).start()
    elif workload["serves"]:
        threading.Thread(target=proxy.for_the_user, args=(job["port"],), daemon=True).start()
    elif workload["script"] is None:
        threading.Thread(target=exchanges.send_all, args=(job,), daemon=True).start()
    _watch(programs, folder)
    ledger.tell(peak_bytes=ledger.SHARED.peak_bytes, over=True)


def _forked(program: Callable[[], None]) -> int:
    process = os.fork()
    if process == 0:
        _run(program)
    return process


def _run_client(job: dict[str, Any], simulate: Callable[[], Any]) -> None:
    source = job["workload"]["client"]
    if re.search(rf"(?:import|from) +{job['engine']}", source):  # which takes seconds, and most clients do without
        simulate()
    python_script.send_everything_to(job["usual_port"])
    while not ledger.SHARED.is_serving:
        time.sleep(_TICK)
    python_script.run(source, "client.py")


def _run(program: Callable[[], None]) -> None:
    heard_errors.listen()
    try:
        program()
    except BaseException as error:
        if not isinstance(error, SystemExit) or isinstance(error.code, str):
            heard_errors.heard(error, "failed")
        traceback.print_exception(error)
    sys.stderr.flush()
    os._exit(0)


def _show_stacks_in(folder: Path) -> None:
    file = os.open(folder / str(os.getpid()), os.O_WRONLY | os.O_CREAT)
    faulthandler.register(_SHOW_STACKS, file)


def _watch(programs: dict[int, str], folder: Path) -> None:
    """`programs` has the processes with which the run ends, each with the name under which its status is told."""
    shared = ledger.SHARED
    progress, since, most_held = -1, 0.0, 0
    cpu_then: dict[int, float] = {}
    while not shared.is_over:
        time.sleep(_TICK)
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended in programs and not shared.is_over:
            ledger.tell(**{programs[ended]: os.waitstatus_to_exitcode(status)})
            return
        if shared.failed and _cpu_seconds(shared.failed) is None:
            return
        if shared.progress != progress or (shared.is_serving and not shared.waiting):
            progress, since, cpu_then = shared.progress, time.monotonic(), {}
        quiet = time.monotonic() - since
        if quiet < 1:
            continue
        # An engine that fills its memory, as with millions of cache blocks, is slow and not hung.
        if (held := _resident_bytes(folder)) > most_held + _GROWTH:
            most_held, progress = held, -1
            continue
        cpu_now = {pid: _cpu_seconds(pid) or 0.0 for pid in _processes(folder)}
        cpu_then = cpu_then or cpu_now
        used = sum(seconds - cpu_then.get(pid, 0.0) for pid, seconds in cpu_now.items())
        is_idle = used < _IDLE_SHARE * quiet
        if shared.failed and is_idle and quiet > _SECONDS_AFTER_AN_ERROR:
            return
        if used > _BUSY_SECONDS or (is_idle and quiet > _QUIET_SECONDS):
            ledger.tell(hung=round(quiet), stacks=_stacks(folder))
            return


def _processes(folder: Path) -> list[int]:
    return sorted(int(file.name) for file in folder.iterdir())


def _resident_bytes(folder: Path) -> int:
    pages = 0
    for pid in _processes(folder):
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_bytes().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def _cpu_seconds(pid: int) -> float | None:
    """Return the CPU time of a process, or None if it has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if state == b"Z" else (int(fields[10]) + int(fields[11])) / os.sysconf("SC_CLK_TCK")


def _stacks(folder: Path) -> dict[str, str]:
    """Return where each process waits, by its title."""
    titles = {}
    for number, pid in enumerate(_processes(folder), 1):
        with contextlib.suppress(OSError):
            title = Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0].decode(errors="replace")
            os.kill(pid, _SHOW_STACKS)
            titles[pid] = f"process {number}" if not title or "/" in title else f"process {number}, {title[:60]}"
    time.sleep(1)
    dumps = {title: (folder / str(pid)).read_text("utf-8", errors="replace") for pid, title in titles.items()}
    return {title: _without_our_frames(short(dump))[-_LONGEST_STACKS:] for title, dump in dumps.items() if dump}


def _without_our_frames(dump: str) -> str:
    return "\n".join(line for line in dump.splitlines() if 'File "diagtools/' not in line)
