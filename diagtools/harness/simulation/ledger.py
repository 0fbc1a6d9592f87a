"""What a run has seen, and where our stand-ins had a say. Each entry is sent at once, so a kill loses none."""

from __future__ import annotations

import inspect
import json
import re
import sys
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

# The engines' functions that make a choice. A guess below one of them may have decided it.
_CHOOSERS = {
    "attention": re.compile(r"get_attn_backend|default_attn_backend|_attention_backend_compat|get_flash_attn_version"),
    "moe": re.compile(r"(?:select|get)_\w*(?:moe|mxfp4)\w*_backend|detect_nvfp4_moe"),
    "linear": re.compile(r"(?:choose|init|select)_\w*linear_(?:kernel|backend)|dispatch_w8a8"),
}


@dataclass
class Ledger:
    """The state of this process's run."""

    replies: int = 1
    rank: int | None = None  # of the pipeline; None before the ranks part
    stage: str | None = None
    stand_ins: set[str] = field(default_factory=set)
    guesses: int = 0
    kernel_calls: int = 0
    kernel_calls_before_stage: int = 0
    guesses_by_caller: dict[CodeType, str] = field(default_factory=dict)  # each function that ran while we guessed
    steered: dict[str, set[str]] = field(default_factory=dict)
    cached_askers: set[Any] = field(default_factory=set)
    failed_imports: dict[str, str] = field(default_factory=dict)  # by file


STATE = Ledger()


def open_replies(descriptor: int) -> None:
    """Send every entry to this file descriptor."""
    STATE.replies = descriptor


def tell(**entry: Any) -> None:
    """Send facts to the parent."""
    line = json.dumps({"rank": STATE.rank, **entry}, default=str) + "\n"
    with open(STATE.replies, "w", encoding="utf-8", closefd=False) as stream:
        stream.write(line)


def enter(stage: str) -> None:
    """Record that a stage begins."""
    if stage != STATE.stage:
        STATE.stage, STATE.kernel_calls_before_stage = stage, STATE.kernel_calls
        tell(stage=stage)
        # The engines cache what they learn of a library. Asked again, it shows in this stage's choices too.
        for function in STATE.cached_askers:
            function.cache_clear()


def stand_in(words: str) -> None:
    """Record that something of ours took the place of the real thing."""
    if words not in STATE.stand_ins:
        STATE.stand_ins.add(words)
        tell(stand_in=words)


def guess(what: str) -> None:
    """Record that a stand-in gave an answer which the real thing might not give."""
    STATE.guesses += 1
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame is not None and frame.f_code.co_name != "<module>":
        code = frame.f_code
        STATE.guesses_by_caller.setdefault(code, what)
        asker = frame.f_globals.get(code.co_name)
        if code.co_name.startswith(("has_", "is_", "_has_")) and hasattr(type(asker), "cache_clear"):
            STATE.cached_askers.add(asker)
        for choice, chooser in _CHOOSERS.items():
            if chooser.search(code.co_name) and what not in STATE.steered.setdefault(choice, set()):
                STATE.steered[choice].add(what)
                tell(steered={choice: what})
        frame = frame.f_back


def is_importing() -> bool:
    """Say whether the caller's caller is the body of a module or of a class, where a call is a decorator's."""
    return not sys._getframe(2).f_code.co_flags & inspect.CO_OPTIMIZED  # noqa: SLF001
