"""What one stack is waiting for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from diagtools.analysis.clues.crash import COMPILE
from diagtools.facts.logged_error import Frame

WaitsFor = Literal["jit-lock", "lock", "compile", "collective", "device", "message", "other"]
_NEAR = 6  # this many of the innermost frames say what is waited for; further out, a name says what was being done
# These patterns are searched for in a frame, written as `file:function`.
_LOCK = re.compile(r"file_baton\.py:wait$|filelock/.*:_?(?:acquire|__enter__)$")
_JIT = re.compile(r"(?m)jit|cpp_extension\.py|file_baton\.py|^triton/|_inductor/|deep_gemm")
_COLLECTIVE = re.compile(
    r"distributed_c10d\.py:(?:send|recv|gather|scatter|reduce|new_group|init_process_group)\w*$"
    r"|:\w*(?:all_?reduce|all_?gather|reduce_scatter|all_to_all|broadcast|barrier|ncclCommInitRank)\w*$"
    r"|deep_ep/.*:\w*(?:dispatch|combine)$"
)
_DEVICE = re.compile(r"(?:cuda|npu|xpu|accelerator)/.*:(?:synchronize|replay)$")
_MESSAGE = re.compile(
    r"shm_broadcast\.py:|^zmq/|^(?:queue|selectors)\.py:|multiprocessing/connection\.py:|experimental/channel/"
)
# Frames that say nothing of what the program was doing.
_PLUMBING = re.compile(
    r"^(?:torch|filelock|zmq|multiprocessing|concurrent|asyncio|ray)/|distributed/|communication_op\.py"
    r"|^(?:threading|queue|selectors|contextlib|subprocess|parallel_state|pynccl\w*)\.py"
    r"|:(?:wrapper|wrapped|inner|decorate_context|__call__|<\w+>)$"
)


class WaitingPlace(NamedTuple):
    """The function that a process is in, what kind of wait that is, and its callers, nearest first."""

    function: str
    waits_for: WaitsFor
    callers: tuple[str, ...]


def waiting_place(frames: Sequence[Frame]) -> WaitingPlace:
    """Return where a stack waits. Line numbers are left out, since a loop that spins is caught on any line."""
    inward = frames[::-1]
    places = [f"{frame.file}:{frame.function}" for frame in inward]
    position, waits_for = _kind_of_wait(places)
    callers = (
        frame.function
        for frame, place in zip(inward[position + 1 :], places[position + 1 :], strict=True)
        if not _PLUMBING.search(place) and frame.function != inward[position].function
    )
    return WaitingPlace(inward[position].function, waits_for, tuple(dict.fromkeys(callers)))


def _kind_of_wait(places: list[str]) -> tuple[int, WaitsFor]:
    def first(pattern: re.Pattern[str], reach: int = _NEAR) -> int | None:
        return next((at for at, place in enumerate(places[:reach]) if pattern.search(place)), None)

    if (at := first(_LOCK)) is not None:
        return at, "jit-lock" if _JIT.search("\n".join(places[: 2 * _NEAR])) else "lock"
    # A collective may compile its kernel on first use, and the compiler's frames are then the inner ones.
    compiling, collective = first(re.compile(COMPILE), 2 * _NEAR), first(_COLLECTIVE)
    if compiling is not None and (collective is None or compiling < collective):
        return compiling, "compile"
    if (at := first(_DEVICE, 2)) is not None:
        return at, "device"
    if (at := first(_MESSAGE, 3)) is not None:
        # The reader of a queue spins through several functions, so the outermost stands for them all.
        return max(outer for outer in range(at, min(len(places), _NEAR)) if _MESSAGE.search(places[outer])), "message"
    if collective is not None:
        return collective, "collective"
    return next((at for at, place in enumerate(places) if not _PLUMBING.search(place)), 0), "other"
