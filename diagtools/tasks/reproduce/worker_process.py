"""The parent's handle on a worker, which may hang or die at any moment."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

from diagtools.upstream.build import UnavailableError
from diagtools.util.locations import PACKAGE_FOLDER

_SCRIPT = Path(PACKAGE_FOLDER, "harness", "cpu_worker.py")
_IMPORT_SECONDS = 180  # a CUDA build of torch on a cold network disk
_GRACE_SECONDS = 5
_TAIL_BYTES = 2000


class Worker:
    """Imports torch once for all its jobs, and is replaced after a job that gave no result."""

    def __init__(self, python: str) -> None:
        self._python = python
        self._start()

    def _start(self) -> None:
        self._versions: dict[str, Any] | None = None
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the worker)
        self._replies: queue.Queue[str] = queue.Queue()
        self._process = subprocess.Popen(
            [self._python, str(_SCRIPT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=_environment(),
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        threading.Thread(target=_forward, args=(self._process, self._replies), daemon=True).start()

    def versions(self) -> dict[str, str]:
        """Those of Python and torch. Raises UnavailableError if torch does not import."""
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
        """The child's result, or `timed_out` or `exit_status`, with the end of its `stderr`."""
        self.versions()
        assert self._process.stdin
        written = os.fstat(self._stderr.fileno()).st_size
        with contextlib.suppress(OSError):  # a dead worker shows up as the end of its replies
            print(json.dumps(job), file=self._process.stdin, flush=True)
        answer = self._receive(job["time_limit"] + _GRACE_SECONDS)
        if "outcome" not in answer:
            self._stderr.seek(max(written, os.fstat(self._stderr.fileno()).st_size - _TAIL_BYTES))
            answer["stderr"] = self._stderr.read().decode(errors="replace")
        if "outcome" not in answer or not hasattr(os, "fork"):
            self.close()
            self._start()
        return answer

    def _receive(self, seconds: float) -> dict[str, Any]:
        try:
            while line := self._replies.get(timeout=seconds):
                # A sitecustomize may print before the worker takes stdout over.
                with contextlib.suppress(ValueError):
                    if isinstance(reply := json.loads(line), dict):
                        return reply
            return {"exit_status": self._process.wait(_GRACE_SECONDS)}
        except (queue.Empty, subprocess.TimeoutExpired):
            return {"timed_out": True}

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
            assert self._process.stdin
            self._process.stdin.close()
        self._stderr.close()


def _forward(process: subprocess.Popen[str], replies: queue.Queue[str]) -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            replies.put(line)
    replies.put("")


def _environment() -> dict[str, str]:
    # The user's own vLLM settings would change what the released code chooses.
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("VLLM_", "FLASHINFER_"))}
    return {**kept, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8"}
