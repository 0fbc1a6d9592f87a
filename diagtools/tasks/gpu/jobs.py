"""The parent's side of a job on the GPU."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import cache_folder
from diagtools.util.locations import PACKAGE_FOLDER
from diagtools.util.processes import Child, how_it_ended, killing_descendants
from diagtools.util.text import code

TIME_LIMIT = 900.0  # a first compile on few cores takes minutes
_RANK_SCRIPT = Path(PACKAGE_FOLDER, "harness", "gpu", "rank.py")
_KEPT_VARIABLES = ("FLASHINFER_NVCC", "FLASHINFER_EXTRA_")  # they say how to compile on this machine
_REMINDER_SECONDS = 15
_TAIL_BYTES = 3000

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Job:
    """One function to call in each rank, and the FlashInfer and variables that it needs."""

    label: str
    function: str  # module:name, called with the rank and the arguments
    arguments: dict[str, Any] = field(default_factory=dict)
    flashinfer: bool = True
    paths: Sequence[str] = ()  # unpacked wheels; with none, the environment's own FlashInfer is used
    ranks: int = 1
    torchrun: bool = False
    on_cpu: bool = False
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """Rank 0's `value`, or else the `trouble` and the end of what the children printed."""

    value: Any = None
    machine: dict[str, str] = field(default_factory=dict)
    compile_seconds: float | None = None
    trouble: str | None = None
    output: tuple[str, ...] = ()


def ended_without_result(status: int) -> str:
    """Say how a child ended that should have answered first."""
    ending = f"the child {how_it_ended(status)}"
    return ending if status < 0 else f"{ending} and gave no result"


def run_job(job: Job, python: str, time_limit: float, tell: Tell) -> Answer:
    """Run a job in children, and wait for its answer. Raises UnavailableError if that Python cannot start on it."""
    with tempfile.TemporaryDirectory(prefix="diagtools-") as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(vars(job)), encoding="utf-8")
        with (folder / "output").open("wb") as output, _children(job, python, folder, output) as children:
            trouble = _wait(job, folder, children, time_limit, tell)
        answers = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(folder.glob("answer-*"))]
        printed = (folder / "output").read_bytes()[-_TAIL_BYTES:].decode(errors="replace").strip().splitlines()
    if lack := next((answer["unavailable"] for answer in answers if "unavailable" in answer), None):
        raise UnavailableError(lack)
    trouble = next((f"it raised {code(answer['failed'])}" for answer in answers if "failed" in answer), trouble)
    first = answers[0] if answers else {}
    if trouble:
        return Answer(None, first.get("machine", {}), trouble=trouble, output=tuple(printed))
    return Answer(first["value"], first["machine"], first["compile_seconds"])


@contextlib.contextmanager
def _children(job: Job, python: str, folder: Path, output: IO[bytes]) -> Iterator[list[Child]]:
    script = [str(_RANK_SCRIPT), str(folder)]
    commands = [[python, *script]] * job.ranks
    if job.torchrun:
        where = ["--master-addr=127.0.0.1", f"--master-port={_free_port()}", f"--nproc-per-node={job.ranks}"]
        commands = [[python, "-m", "torch.distributed.run", *where, *script]]
    children: list[Child] = []
    try:
        with killing_descendants() as mark:
            for rank, command in enumerate(commands):
                variables = {**_variables(job, python), **mark, "RANK": str(rank)}
                children.append(Child(command, variables, log=output, replies=False, folder=str(folder)))
            yield children
    finally:
        for child in children:
            if child.status is None:
                child.kill()
            child.wait(5)


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def _variables(job: Job, python: str) -> dict[str, str]:
    # The user's own settings would change what the released code chooses.
    ours = ("VLLM_", "FLASHINFER_")
    kept = {n: value for n, value in os.environ.items() if n.startswith(_KEPT_VARIABLES) or not n.startswith(ours)}
    return {
        **kept,
        "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(python).parent)]),  # for its ninja
        "FLASHINFER_WORKSPACE_BASE": str(cache_folder() / "compiled" / Path([*job.paths, "installed"][0]).name),
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONIOENCODING": "utf-8",
        **job.variables,
    }


def _wait(job: Job, folder: Path, children: list[Child], time_limit: float, tell: Tell) -> str | None:
    started = told_at = time.monotonic()
    doing = "starting"
    tell(f"{job.label}: {doing}")
    while True:
        statuses = [status for child in children if (status := child.status) is not None]
        answers = [json.loads(path.read_text(encoding="utf-8")) for path in folder.glob("answer-*")]
        if len(answers) == job.ranks or any("value" not in answer for answer in answers):
            return None
        if statuses:
            return ended_without_result(statuses[0])
        now = time.monotonic()
        if now - started > time_limit:
            return f"the child was stopped at its time limit of {time_limit:g} s, while {doing}"
        lines = (folder / "progress").read_text(encoding="utf-8").splitlines() if (folder / "progress").exists() else []
        if (lines and lines[-1] != doing) or now - told_at > _REMINDER_SECONDS:
            doing, told_at = [doing, *lines][-1], now
            tell(f"{job.label}: {doing} [{now - started:.0f} s]")
        time.sleep(0.1)
