"""Which commits changed a traceback's functions and lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from diagtools.facts.logged_error import Frame
from diagtools.upstream.tracker.lookups import History

_SHORTEST_LINE = 13  # a shorter one, such as `return x`, is all over a file


@dataclass
class TracebackHistory:
    """What the commits did to a traceback's code. A position counts the frames from the innermost, which is 0."""

    function_changed: dict[int, int] = field(default_factory=dict)  # by commit, the innermost such position
    line_changed: dict[int, int] = field(default_factory=dict)
    all_there_since: int | None = None  # when the youngest of its lines was written
    one_gone_since: int | None = None  # when the first of its lines was removed for good


def traceback_history(history: History, frames: Sequence[Frame]) -> TracebackHistory:
    """Look up each frame of the index's own project. `frames` starts with the innermost."""
    found, written, gone = TracebackHistory(), [], []
    touches = {file: history.touches(file) for file in {frame.file for frame in frames}}
    for position, frame in enumerate(frames):
        line = (frame.code or "").strip()
        added, removed = [], []
        for touch in touches[frame.file]:
            if _has(touch.functions, frame.function, " "):
                found.function_changed.setdefault(touch.commit, position)
            if len(line) >= _SHORTEST_LINE and _has(touch.added, line, "\n"):
                added.append(touch.time)
            if len(line) >= _SHORTEST_LINE and _has(touch.removed, line, "\n"):
                removed.append(touch.time)
                found.line_changed.setdefault(touch.commit, position)
        written += added[:1]
        if removed and removed[-1] > max(added, default=0):
            gone.append(removed[-1])
    found.all_there_since, found.one_gone_since = max(written, default=None), min(gone, default=None)
    return found


def _has(joined: str, part: str, separator: str) -> bool:
    return part in joined and part in joined.split(separator)
