"""Which commits wrote and changed a traceback's functions and lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from diagtools.facts.logged_error import Frame
from diagtools.tasks.leads.search_words import Words
from diagtools.upstream.tracker.lookups import History, Touch

_SHORTEST_LINE = 13  # a shorter one, such as `return x`, is all over a file
_BARE_RAISE = re.compile(r"raise \w+\((?:\w*\))?")  # so is this, without its message
_WORDS_OF_A_MESSAGE = 6
_MAY_BE_CUT = 10_000  # characters; the index keeps only the start of a long patch


@dataclass
class TracebackHistory:
    """What the commits did to a traceback's code. A position counts the frames from the innermost, which is 0."""

    function_changed: dict[int, int] = field(default_factory=dict)  # by commit, the innermost such position
    line_changed: dict[int, int] = field(default_factory=dict)
    # The commits that brought in a line, a function or the message of the traceback.
    surely_wrote: set[int] = field(default_factory=set)
    may_have_written: set[int] = field(default_factory=set)  # the file may have had that code before
    one_gone_since: int | None = None  # when the first of its lines was removed for good


@dataclass
class _Life:
    """When a piece of code was in its file."""

    brought_by: list[Touch] = field(default_factory=list)  # each time that it came into a file without it
    gone: int | None = None  # when its last copy went
    is_sure: bool = True  # False if the file may have had copies that no patch shows


def traceback_history(history: History, words: Words) -> TracebackHistory:
    """Look up each frame of the index's own project."""
    found, gone = TracebackHistory(), []
    touches = {file: history.touches(file) for file in {frame.file for frame in words.frames}}
    for position, frame in enumerate(words.frames):
        line = telling_line(frame)
        for touch in touches[frame.file]:
            if frame.function in touch.functions.split(" "):
                found.function_changed.setdefault(touch.commit, position)
            if line and copies_of(line, touch.removed):
                found.line_changed.setdefault(touch.commit, position)
        on_main = [touch for touch in touches[frame.file] if touch.on_main]  # a cherry-pick would count twice
        for piece in _pieces(frame, words.quote if position == 0 else None):
            life = _life_of(piece, on_main)
            found.may_have_written |= {touch.commit for touch in life.brought_by}
            if life.is_sure and life.brought_by:
                found.surely_wrote.add(life.brought_by[0].commit)
                if life.gone:
                    gone.append(life.gone)
    found.one_gone_since = min(gone, default=None)
    return found


def telling_line(frame: Frame) -> str | None:
    """Return a frame's line of code, unless it is too common to be followed."""
    line = (frame.code or "").strip()
    return line if len(line) >= _SHORTEST_LINE and not _BARE_RAISE.fullmatch(line) else None


def copies_of(line: str, lines: str) -> int:
    """Return how often a whole line is among the added or the removed lines of a patch."""
    return lines.split("\n").count(line) if line in lines else 0


def _pieces(frame: Frame, message: str | None) -> Iterator[re.Pattern[str]]:
    """What a frame shows of its file: its line, its function's name, and the message if it raised that."""
    if line := telling_line(frame):
        yield re.compile(rf"{re.escape(line)}(?<![^\n]{re.escape(line)})(?!.)")
    if frame.function.isidentifier():
        yield re.compile(rf"def {frame.function}\(")
    if message and (frame.code or "").strip().startswith(("raise ", "assert ")):
        yield re.compile(r"[\W_]{1,8}".join(message.split()[:_WORDS_OF_A_MESSAGE]))


def _life_of(piece: re.Pattern[str], touches: list[Touch]) -> _Life:
    # A file whose first patch removes lines came from another path.
    life = _Life(is_sure=bool(touches) and not touches[0].removed)
    copies = 0
    for touch in touches:
        added = len(piece.findall(touch.added))
        removed = len(piece.findall(touch.removed))
        if added and not removed and not copies:
            life.brought_by.append(touch)
        if removed > copies:
            life.is_sure, copies = False, removed
        copies += added - removed
        if added or removed:
            life.gone = None if copies else touch.time
        if not life.brought_by and len(touch.added) + len(touch.removed) > _MAY_BE_CUT:
            life.is_sure = False
    return life
