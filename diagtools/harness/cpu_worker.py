"""The child side: import torch once, then fork for each job read from stdin.

Run by path, perhaps on an interpreter that has torch and nothing else of ours.
"""

from __future__ import annotations

import gc
import importlib.util
import inspect
import json
import os
import platform
import signal
import sys
import warnings
from pathlib import Path
from typing import Any, TextIO

_PACKAGE = Path(__file__).resolve().parents[1]


def main() -> None:
    """Import torch, report its version, then answer each job until standard input closes."""
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # what released code prints must not reach the replies
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _PACKAGE / "harness"]
    warnings.simplefilter("ignore")
    _import_own_package()
    gc.disable()  # torch's import makes many objects and little garbage
    try:
        import torch
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        _reply(replies, {"no_torch": None if missing else f"{type(error).__name__}: {error}"})
        return
    torch.set_num_threads(1)
    importlib.import_module("diagtools.harness.scenario")  # once, and not in each child
    inspect.getmodule(main.__code__)  # maps every module's file, as torch would in each child that defines an op
    gc.freeze()  # or a child's collections would copy every page of the parent's that they visit
    gc.enable()
    _reply(replies, {"python": platform.python_version(), "torch": str(torch.__version__)})
    for line in sys.stdin:
        if not hasattr(os, "fork"):
            _reply(replies, _run(json.loads(line)))
            return
        _reply(replies, _run_forked(json.loads(line)))


def _import_own_package() -> None:
    # Not through sys.path: our site-packages may hold another Python's torch.
    spec = importlib.util.spec_from_file_location("diagtools", _PACKAGE / "__init__.py")
    assert spec and spec.loader
    sys.modules["diagtools"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["diagtools"])


def _reply(stream: TextIO, message: dict[str, Any]) -> None:
    print(json.dumps(message, default=str), file=stream, flush=True)


def _run_forked(job: dict[str, Any]) -> dict[str, Any]:
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            gc.set_threshold(200_000)  # it loads modules, and ends soon
            # The kernel enforces this one, even if the parent is gone or the code is stuck in C.
            signal.setitimer(signal.ITIMER_REAL, job["time_limit"])
            _reply(os.fdopen(writer, "w", encoding="utf-8"), _run(job))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, encoding="utf-8") as stream:
        answer = stream.readline()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if answer.endswith("\n"):
        return dict(json.loads(answer))
    return {"timed_out": True} if status == -signal.SIGALRM else {"exit_status": status}


def _run(job: dict[str, Any]) -> dict[str, Any]:
    from diagtools.harness.scenario import run_scenario

    return run_scenario(job["script"], job["builds"], **job.get("settings", {}))


if __name__ == "__main__":
    main()
