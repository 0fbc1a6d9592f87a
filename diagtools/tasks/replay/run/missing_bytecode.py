"""Write the bytecode that a run lacked. The run itself may not: its bytecode would be a stranger's."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable
from pathlib import Path

from diagtools.tasks.replay.sandbox.confined_run import confined
from diagtools.upstream.cache import replay_folder
from diagtools.upstream.environment.release_environment import ReleaseEnvironment
from diagtools.util.interpreters import usable_cores
from diagtools.util.locations import PACKAGE_FOLDER
from diagtools.util.scratch_folder import scratch_beside

_SCRIPT = Path(PACKAGE_FOLDER, "harness", "simulation", "shared_bytecode.py")
_MOST_SECONDS = 120
_FILES_PER_PROCESS, _MOST_PROCESSES = 100, 8  # fewer files are not worth a sandbox's start


def bytecode_folder() -> Path:
    """Return the folder of the bytecode that all revisions share."""
    folder = replay_folder("bytecode")
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def compile_for_next_run(sources: Iterable[str], environment: ReleaseEnvironment) -> None:
    """Compile those of the files that are the environment's or our own, in a sandbox that runs none of them.

    `sources` may come from a stranger's code. A failure only costs time.
    """
    folders = [Path(folder).resolve() for folder in (*environment.path, PACKAGE_FOLDER)]
    files = sorted({file for source in set(sources) if (file := _source_in(folders, source))})
    if not files:
        return
    count = min(usable_cores(), _MOST_PROCESSES, math.ceil(len(files) / _FILES_PER_PROCESS))
    deadline = time.monotonic() + _MOST_SECONDS
    with contextlib.suppress(OSError), scratch_beside(bytecode_folder()) as home:
        (home / "made").mkdir()
        with contextlib.ExitStack() as stack:
            log, compilers = stack.enter_context((home / "log").open("wb")), []
            for number in range(count):
                (home / str(number)).write_text("\n".join(files[number::count]), encoding="utf-8")
                command = [environment.interpreter, "-I", "-S", str(_SCRIPT), str(number), "made"]
                compiler = confined(command, {}, home=home, folder=home, readable=environment.readable, log=log)
                compilers.append(stack.enter_context(compiler))
            for running in compilers:
                running.read_line(deadline - time.monotonic())
        for made in (home / "made").iterdir():
            made.replace(bytecode_folder() / made.name)


def _source_in(folders: list[Path], source: str) -> str | None:
    """Return the real path of a Python file, if that is in one of the folders."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        file = Path(source).resolve(strict=True)
        if file.suffix == ".py" and str(file).isprintable() and any(map(file.is_relative_to, folders)):
            return str(file)
    return None
