"""The parent's side of `harness/cpu_worker.py`: send it a job, and read the result."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from diagtools.upstream.build import UnavailableError
from diagtools.util.locations import PACKAGE_FOLDER
from diagtools.util.processes import Child

_SCRIPT = Path(PACKAGE_FOLDER, "harness", "cpu_worker.py")
_IMPORT_SECONDS = 180  # a CUDA build of torch on a cold network disk
_GRACE_SECONDS = 5
_TAIL_BYTES = 2000


class Worker:
    """A child that imports torch once for all its jobs. It is replaced after a job that gave no result."""

    def __init__(self, python: str) -> None:
        self._python = python
        self._start()

    def _start(self) -> None:
        self._versions: dict[str, Any] | None = None
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the worker)
        command = [self._python, str(_SCRIPT)]
        self._child = Child(command, _environment(), log=self._stderr, listens=True)

    def versions(self) -> dict[str, str]:
        """Return the versions of Python and torch. Raises UnavailableError if torch does not import."""
        if self._versions is None:
            self._versions = self._receive(_IMPORT_SECONDS)
        answer = self._versions
        if "torch" in answer:
            return answer
        if answer.get("no_torch", "") is None:
            raise UnavailableError("torch is not installed (`pip install torch`; a CPU build is enough)")
        cause = answer.get("no_torch") or ("it hangs" if answer.get("timed_out") else "it crashes Python")
        raise UnavailableError(f"torch does not import: {cause}")

    def run(self, job: dict[str, Any]) -> dict[str, Any]:
        """Run one job, and return its result. Without one, return `timed_out` or `exit_status`, and `stderr`."""
        self.versions()
        written = os.fstat(self._stderr.fileno()).st_size
        self._child.send(json.dumps(job))
        answer = self._receive(job["time_limit"] + _GRACE_SECONDS)
        if "outcome" not in answer:
            self._stderr.seek(max(written, os.fstat(self._stderr.fileno()).st_size - _TAIL_BYTES))
            answer["stderr"] = self._stderr.read().decode(errors="replace")
        if "outcome" not in answer or not hasattr(os, "fork"):
            self.close()
            self._start()
        return answer

    def _receive(self, seconds: float) -> dict[str, Any]:
        while line := self._child.read_line(seconds):
            # A sitecustomize may print before the worker takes stdout over.
            with contextlib.suppress(ValueError):
                if isinstance(reply := json.loads(line), dict):
                    return reply
        return {"timed_out": True} if line is None else {"exit_status": self._child.status}

    def close(self) -> None:
        """Kill the worker, and whatever job it is running."""
        self._child.kill()
        self._child.wait(_GRACE_SECONDS)
        self._stderr.close()


def _environment() -> dict[str, str]:
    # The user's own vLLM settings would change what the released code chooses.
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("VLLM_", "FLASHINFER_"))}
    return {**kept, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8"}
