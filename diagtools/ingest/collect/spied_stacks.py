"""Take the stacks of a live process and all its descendants, with py-spy."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sysconfig
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from diagtools.ingest.parse.log.live_stacks import rank_name
from diagtools.util.errors import InputError

PTRACE_ADVICE = (
    "the system does not let py-spy read it (ptrace is refused). Run this as root, or set "
    "kernel.yama.ptrace_scope=0. A container also needs --cap-add SYS_PTRACE, and a pod that capability"
)
_SECONDS = 20
_AT_ONCE = 16
_REFUSED = re.compile(r"Permission denied|Operation not permitted|os error (?:1|13)\)", re.IGNORECASE)
_NOT_PYTHON = re.compile(r"Failed to find (?:a )?python|Failed to get process executable", re.IGNORECASE)


class Spied(NamedTuple):
    """The dumps as one text, and a sentence for each process that could not be read."""

    text: str
    problems: list[str]


def spy_on(pid: int) -> Spied:
    """Dump each Python process of the tree. Raises InputError if there is none that can be read."""
    folders = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
    program = shutil.which("py-spy", path=folders)
    if program is None:
        raise InputError("this needs py-spy, which is the extra `stacks`: pip install py-spy")
    if not Path("/proc/self/stat").exists():
        raise InputError("this needs Linux, whose /proc lists a process's workers")
    if not Path(f"/proc/{pid}/stat").exists():
        raise InputError(f"there is no process {pid}; inside a container, use the number that it has there")
    with ThreadPoolExecutor(_AT_ONCE) as pool:  # all at once, so that the stacks show one moment
        dumps = list(pool.map(lambda one: _dump(program, one), _tree(pid)))
    text = "\n".join(one.text for one in dumps if one.text)
    problems = [said for one in dumps for said in one.problems]
    if not text:
        raise InputError(problems[0] if problems else f"neither process {pid} nor any of its children runs Python")
    return Spied(text, problems)


def _tree(root: int) -> list[int]:
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):  # it has ended meanwhile
            parent = stat.read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(stat.parent.name))
    tree = [root]
    for pid in tree:
        tree += sorted(children[pid])
    return [pid for pid in tree if pid != os.getpid()]


def _dump(program: str, pid: int) -> Spied:
    # Without a pause: a process that is stuck in the driver cannot be stopped, and py-spy would hang with it.
    command = [program, "dump", "--nonblocking", "--pid", str(pid)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return Spied("", [f"process {pid} gave no stack within {_SECONDS} s"])
    if done.returncode == 0:
        threads = done.stdout[done.stdout.find("\nThread ") + 1 :]
        return Spied(f"Process {pid}: {_title(pid)}\n{threads.rstrip()}\n", [])
    if _REFUSED.search(done.stderr + done.stdout):
        return Spied("", [f"process {pid} was not dumped: {PTRACE_ADVICE}"])
    if _NOT_PYTHON.search(done.stderr):
        return Spied("", [])
    reason = done.stderr.strip().partition("\n")[0]
    return Spied("", [f"process {pid} was not dumped: py-spy says {reason!r}"])


def _title(pid: int) -> str:
    """The name that an engine gave the process, or else its launcher's RANK. The arguments may hold a key."""
    try:
        program = Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0].decode(errors="replace")
        rank = re.search(rb"(?:^|\0)RANK=(\d{1,6})\0", Path(f"/proc/{pid}/environ").read_bytes())
    except OSError:
        return "unknown"
    title = program.strip().partition(" ")[0].rpartition("/")[2]
    return f"{title} rank{int(rank[1])}" if rank and not rank_name(title) else title
