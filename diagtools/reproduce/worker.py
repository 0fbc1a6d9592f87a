"""The child side: import torch once, then fork for each job read from stdin.

Run by path, perhaps on an interpreter that has torch and nothing else of ours.
"""

from __future__ import annotations

import importlib.util
import json
import os
import platform
import runpy
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path
from typing import Any, TextIO

_PACKAGE = Path(__file__).resolve().parents[1]


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # what released code prints must not reach the replies
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _PACKAGE / "reproduce"]
    warnings.simplefilter("ignore")
    _import_own_package()
    try:
        import torch
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        _reply(replies, {"no_torch": None if missing else f"{type(error).__name__}: {error}"})
        return
    torch.set_num_threads(1)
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
    from diagtools.upstream.files import Build
    from diagtools.upstream.sandbox import NotApplicableError, Sandbox

    sandbox = Sandbox([Build(**build) for build in job["builds"]])
    started = time.perf_counter()
    result: dict[str, Any]
    try:
        seen = runpy.run_path(job["script"])["run"](sandbox)
        result = {
            "outcome": "failure-seen" if seen.saw else "healthy",
            "saw": seen.saw,
            "summary": seen.summary,
            "observed": seen.observed,
            "error": _describe(seen.error) if seen.error else None,
        }
    except NotApplicableError as lack:
        result = {"outcome": "not-applicable", "summary": str(lack), "reason": str(lack)}
    except BaseException as error:
        summary = "the scenario stopped on an error that is not this failure"
        result = {"outcome": "other-error", "summary": summary, "error": _describe(error)}
        if isinstance(error, ImportError) and error.name in sys.stdlib_module_names:
            reason = f"this build needs a newer Python than {platform.python_version()}; name one with --python"
            result.update(outcome="not-run", summary=reason, reason=reason)
    return {
        **result,
        "seconds": round(time.perf_counter() - started, 4),
        "stand_ins": [*sandbox.stand_ins, *_describe_placeholders(sandbox.placeholders, sandbox.consulted)],
        "placeholders": sorted(sandbox.placeholders),
        "files_run": sandbox.files_run,
        "log": sandbox.log,
    }


def _describe_placeholders(modules: set[str], consulted: set[str]) -> list[str]:
    if not modules:
        return []
    used = f"; the scenario called or tested {', '.join(f'`{name}`' for name in sorted(consulted))}"
    return [f"empty placeholders for {len(modules)} other imported modules{used if consulted else ''}"]


def _describe(error: BaseException) -> dict[str, str]:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "importlib" not in frame.filename and Path(frame.filename).name not in ("worker.py", "sandbox.py")
    ]
    lines = []
    for frame in frames:
        # No folder of this machine belongs in a result that gets shared.
        file = frame.filename.replace(str(_PACKAGE), "diagtools").rpartition("-packages" + os.sep)[2]
        lines.append(f'  File "{file}", line {frame.lineno}, in {frame.name}\n    {frame.line}\n')
    lines += traceback.format_exception_only(type(error), error)
    return {
        "type": type(error).__name__,
        "message": str(error).strip(),
        "traceback": "Traceback (most recent call last):\n" + "".join(lines).rstrip(),
    }


if __name__ == "__main__":
    main()
