"""What a run has seen. Every process sends its entries to the parent at once, so a kill loses none."""

from __future__ import annotations

import ctypes
import fcntl
import json
import mmap
import os
import threading
from dataclasses import dataclass, field
from typing import IO, Any, NoReturn


@dataclass
class Ledger:
    """The state of this process."""

    replies: int = 1
    turn: IO[bytes] | None = None  # a file to lock, since a long line is not written to a pipe in one piece
    thread_turn: threading.RLock = field(default_factory=threading.RLock)
    rank: int | None = None  # among all of the launch's ranks; None in a process that holds no GPU
    stage: str | None = None
    stand_ins: set[str] = field(default_factory=set)


class _Shared(ctypes.Structure):
    """What all processes of the run can see."""

    _fields_ = (
        ("progress", ctypes.c_uint64),  # grows with each import, kernel and large tensor
        ("peak_bytes", ctypes.c_uint64),  # the most that one GPU has held
        ("failed", ctypes.c_int64),  # the first process that met an error
        ("request", ctypes.c_int64),  # the number of the last one; 0 if there is none, or several came at once
        ("waiting", ctypes.c_int64),  # how many have no answer yet
        ("is_ready", ctypes.c_bool),
        ("is_serving", ctypes.c_bool),  # a client, which may be silent for any time
        ("is_over", ctypes.c_bool),
    )


STATE = Ledger()
SHARED = _Shared.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Shared)))


def open_replies(descriptor: int, turn: IO[bytes]) -> None:
    """Send every entry to this file descriptor."""
    STATE.replies, STATE.turn = descriptor, turn
    # Another thread may hold it at the moment of a fork.
    os.register_at_fork(after_in_child=lambda: setattr(STATE, "thread_turn", threading.RLock()))


def tell(**entry: Any) -> None:
    """Send facts to the parent."""
    line = json.dumps({"rank": STATE.rank, **entry}, default=str) + "\n"
    with STATE.thread_turn:
        if STATE.turn:
            fcntl.lockf(STATE.turn, fcntl.LOCK_EX)
        try:
            with open(STATE.replies, "w", encoding="utf-8", closefd=False) as stream:
                stream.write(line)
        finally:
            if STATE.turn:
                fcntl.lockf(STATE.turn, fcntl.LOCK_UN)


def enter(stage: str) -> None:
    """Record that this process begins a stage."""
    if stage != STATE.stage:
        STATE.stage = stage
        tell(stage=stage)


def stand_in(words: str) -> None:
    """Record that something of ours took the place of the real thing."""
    if words not in STATE.stand_ins:
        STATE.stand_ins.add(words)
        tell(stand_in=words)


def finish(**entry: Any) -> NoReturn:
    """End the run with a last entry."""
    tell(**entry)
    SHARED.is_over = True
    os._exit(0)
