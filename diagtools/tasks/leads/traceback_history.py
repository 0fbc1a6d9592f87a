"""Which commits changed a traceback's functions and lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from diagtools.facts.logged_error import Frame
from diagtools.upstream.tracker.lookups import History, Touch

_SHORTEST_LINE = 13  # a shorter one, such as `return x`, is all over a file


@dataclass
class TracebackHistory:
    """What the commits did to a traceback's code. A position counts the frames from the innermost, which is 0."""

    function_changed: dict[int, int] = field(default_factory=dict)  # by commit, the innermost such position
    line_changed: dict[int, int] = field(default_factory=dict)
    crash_file_changed: set[int] = field(default_factory=set)  # the commits
    all_there_since: int | None = None  # when the youngest of its lines was written
    one_gone_since: int | None = None  # when the first of its lines was removed for good


def traceback_history(history: History, frames: Sequence[Frame]) -> TracebackHistory:
    """Look up each frame of the index's own project. `frames` starts with the innermost."""
    found, lives = TracebackHistory(), []
    touches = {file: history.touches(file) for file in {frame.file for frame in frames}}
    for position, frame in enumerate(frames):
        line = (frame.code or "").strip()
        for touch in touches[frame.file]:
            if _count(frame.function, touch.functions, " "):
                found.function_changed.setdefault(touch.commit, position)
            if len(line) >= _SHORTEST_LINE and _count(line, touch.removed):
                found.line_changed.setdefault(touch.commit, position)
        if len(line) >= _SHORTEST_LINE and (life := _life_of(line, touches[frame.file])):
            lives.append(life)
    found.crash_file_changed = {touch.commit for frame in frames[:1] for touch in touches[frame.file]}
    found.all_there_since = max((written for written, _ in lives), default=None)
    found.one_gone_since = min((gone for _, gone in lives if gone), default=None)
    return found


def _life_of(line: str, touches: list[Touch]) -> tuple[int, int | None] | None:
    """When a line first came into its file, and when its last copy went. None if the patches do not add up."""
    if not touches or touches[0].removed:  # the file came from another path, with lines that no patch here shows
        return None
    copies, times = 0, []
    for touch in touches:
        added, removed = _count(line, touch.added), _count(line, touch.removed)
        if removed > copies:
            return None
        if added or removed:
            copies += added - removed
            times.append(touch.time)
    return (times[0], None if copies else times[-1]) if times else None


def _count(part: str, joined: str, separator: str = "\n") -> int:
    return joined.split(separator).count(part) if part in joined else 0
