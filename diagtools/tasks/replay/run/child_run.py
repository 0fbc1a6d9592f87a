"""Run the simulation in the sandbox, and gather what it tells."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from diagtools.tasks.replay.run.missing_bytecode import compile_for_next_run
from diagtools.tasks.replay.run.observed import Observed
from diagtools.tasks.replay.sandbox.confined_run import Confined, confined
from diagtools.upstream.environment.release_environment import ReleaseEnvironment
from diagtools.util.locations import PACKAGE_FOLDER
from diagtools.util.processes import how_it_ended
from diagtools.util.scratch_folder import NO_ROOM, has_no_room

_log = logging.getLogger(__name__)
_SCRIPT = Path(PACKAGE_FOLDER, "harness", "simulation", "start.py")
_LONGEST_FILE, _LONGEST_LINE, _MOST_LINES = 4_000_000, 40_000, 20_000
_SECONDS_FOR_THE_LAST_ANSWER = 2
_SECONDS_BETWEEN_LOOKS = 0.1
_NOISE = b"The OrderedVocab you are attempting to save"  # and each id that a made-up tokenizer leaves out
_PORTS = range(20_000, 30_000)  # the engines derive further ports from it, which must not be ones that Linux hands out
_FIXED_VARIABLES = {
    **dict.fromkeys(("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "TORCHDYNAMO_DISABLE", "DO_NOT_TRACK"), "1"),
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),  # a fork keeps no thread
    "TOKENIZERS_PARALLELISM": "false",
    "GLOO_SOCKET_IFNAME": "lo",
    "PATH": "/usr/bin:/bin",
    "USER": "replay",
    "LANG": "C.UTF-8",
}


def run_child(
    job: dict[str, Any],
    variables: dict[str, str],
    environment: ReleaseEnvironment,
    home: Path,
    time_limit: float,
    stop: threading.Event,
) -> Observed:
    """Start the engine in processes whose home is `home`. None of this process's variables reaches them.

    Another thread ends it early by setting `stop`.
    """
    (home / "job.json").write_text(json.dumps({**job, "port": _free_port()}), encoding="utf-8")
    (home / "models").mkdir(exist_ok=True)
    command = [environment.interpreter, "-I", "-S", "-u", str(_SCRIPT), str(home / "job.json")]
    variables = {**variables, **_FIXED_VARIABLES, "HOME": str(home)}
    variables["TMPDIR"] = "/tmp" if job["is_sandboxed"] else str(home)  # a socket's path must be short
    observed, began = Observed(), time.monotonic()
    # These are opened first, since the run could put a link in their place.
    with (
        (home / "log").open("a+b") as log,
        (home / "compiled").open("w+b") as compiled,
        (home / "loaded").open("w+b") as loaded,
    ):
        readable = [*environment.readable, job["bytecode"]]
        with confined(command, variables, home=home, folder=home / "models", readable=readable, log=log) as run:
            if job["workload"]["serves"]:
                observed.cut_short = _listen_until_ctrl_c(run, observed, time_limit)
            else:
                observed.cut_short = _listen(run, observed, time_limit, stop)
        if observed.cut_short and has_no_room(home):
            observed.cut_short = NO_ROOM
        observed.seconds = round(time.monotonic() - began, 1)
        observed.host_bytes = run.peak_bytes
        log.seek(0)
        lines = (line for line in log if not line.startswith(_NOISE))
        cut = (line[:_LONGEST_LINE] for line in itertools.islice(lines, _MOST_LINES))
        observed.log = b"".join(cut).decode(errors="replace")
        _log.debug("the errors that it met: %s", observed.errors)
        _log.debug("the engine's log:\n%s", observed.log)
        inside = f"{environment.path[0]}/"
        observed.loaded = sorted({path.removeprefix(inside) for path in _listed(loaded) if path.startswith(inside)})
        if not stop.is_set():
            compile_for_next_run(_listed(compiled), environment)
    return observed


def _listed(file: IO[bytes]) -> list[str]:
    return file.read(_LONGEST_FILE).decode(errors="replace").splitlines()


def _listen(run: Confined, observed: Observed, time_limit: float, stop: threading.Event) -> str | None:
    """Take in the run's lines up to its last. If there is no last, return why."""
    began = time.monotonic()
    deadline = began + time_limit
    while "over" not in observed.main.facts:
        if stop.is_set():
            return "it was interrupted"
        if time.monotonic() > deadline and "is_serving" not in observed.main.facts:
            return f"the time limit of {time_limit:g} s was reached"
        line = run.read_line(_SECONDS_BETWEEN_LOOKS)
        if line is None:
            continue
        if not line:
            return run.exceeded() or f"the simulation {how_it_ended(run.status or 0)}"
        try:
            observed.add(json.loads(line))
            observed.lines.append(line)
            if observed.stage:
                observed.stage_starts.setdefault(observed.stage, round(time.monotonic() - began, 2))
        except (ValueError, LookupError, TypeError, AttributeError):
            return run.exceeded() or "the simulation sent a line that cannot be read"
    return None


def _listen_until_ctrl_c(run: Confined, observed: Observed, time_limit: float) -> str | None:
    """Ctrl-C is how a server that was left up ends. Another thread listens, so that no line is lost to it."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(_listen, run, observed, time_limit, stop).result()
        except KeyboardInterrupt:
            if "is_serving" not in observed.main.facts:
                raise
            # A client has its answer a moment before we are told of it.
            deadline = time.monotonic() + _SECONDS_FOR_THE_LAST_ANSWER
            while time.monotonic() < deadline and not all(one.status for one in observed.exchanges.copy().values()):
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            stop.set()
    observed.main.facts["is_finished"] = True
    return None


def _free_port() -> int:
    """In the sandbox every port is free. Without it, the loopback may be the user's own."""
    ports = random.sample(_PORTS, 20)
    for port in ports:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    return ports[0]
