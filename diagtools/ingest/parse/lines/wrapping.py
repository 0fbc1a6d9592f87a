"""Join the frames of a traceback that a terminal or an editor wrapped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, TypeVar

from diagtools.util.lazy_pattern import lazy_pattern

_WHOLE_FRAME = lazy_pattern(r'\s*File "[^" ]{1,1000}", line \d{1,9}, in [\w<>.]+')
_START_OF_A_FRAME = lazy_pattern(r'\s*File(?: "|$)')
_MOST_PIECES = 3


class _Line(Protocol):
    text: str
    prefix: str


L = TypeVar("L", bound=_Line)


def with_frames_rejoined(lines: list[L]) -> list[L]:
    """Return the lines with each wrapped traceback frame joined into one line again.

    A frame has a fixed form, which shows where it was cut and what belongs to it.

    >>> from diagtools.ingest.parse.lines.report_lines import Line
    >>> lines = [Line("log", 1, 'File "/src/vllm/eng'), Line("log", 2, 'ine.py", line 20, in step')]
    >>> [line.text for line in with_frames_rejoined(lines)]
    ['File "/src/vllm/engine.py", line 20, in step']
    """
    joined: set[int] = set()
    for position, line in enumerate(lines):
        if "File" in line.text and _START_OF_A_FRAME.match(line.text) and not _WHOLE_FRAME.match(line.text):
            pieces = _pieces_that_complete(line, lines[position + 1 : position + 1 + _MOST_PIECES])
            joined.update(range(position + 1, position + 1 + pieces))
    return [line for position, line in enumerate(lines) if position not in joined] if joined else lines


def _pieces_that_complete(line: _Line, following: Sequence[_Line]) -> int:
    texts = [line.text]
    for count, piece in enumerate(following, start=1):
        if piece.prefix or not piece.text.strip():  # a logger puts its prefix only before a whole line
            break
        # A terminal cuts anywhere, and an editor at a space.
        texts = [text + glue + piece.text.strip() for text in texts for glue in ("", " ")]
        if whole := next((text for text in texts if _WHOLE_FRAME.fullmatch(text)), None):
            line.text = whole
            return count
    return 0
