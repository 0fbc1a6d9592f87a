"""A text as the search sees it: without colour codes, and with its escapes decoded."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator

from diagtools.facts.redact.hints import HintedText, compiled, hints

# Between texts that have nothing to do with each other. No name finds its value across it.
APART = "\n\0\n"

_COLOUR = r"\x1b\[[\d;]{0,40}m"
# Samples, one for each alternative: \u001b[36m, \n, %3A, &quot;
_ESCAPE = r"""(?x)
    (?P<colour> (?: \x1b | \\{1,8}(?:x1[bB]|u001[bB]|033) ) \[ [\d;]{0,40} m )
  | \\{1,8} (?: (?P<letter>[nrt]) | (?P<itself>["'/_*]) | (?:x|u00)(?P<code>[0-7][0-9a-fA-F]) )
  | %(?:25)? (?P<percent>[0-7][0-9a-fA-F])
  | (?P<entity> &(?:quot|apos|amp|lt|gt|nbsp|\#\d{2,3}|\#x[0-9a-fA-F]{2}); )
"""
_ESCAPE_HINTS = hints(r"\\[nrtxu0\"'/_*]", "%[0-7][0-9a-f]", r"&(?:quot|apos|amp|lt|gt|nbsp|#\w{2,3});")
_LETTERS = {"n": "\n", "r": "\r", "t": "\t"}


class Reading(HintedText):
    """One way to read a text, as it is or decoded, with a map back to the original's offsets.

    `jumps` says where offsets in `text` stop running in step with those of the original.
    """

    def __init__(self, text: str, jumps: list[tuple[int, int, int]] | None = None) -> None:
        super().__init__(text)
        # Each jump: an offset here, the original's offset for a span that ends there, and for one that starts there.
        self._jumps = jumps or [(0, 0, 0)]
        self.is_decoded = jumps is not None
        self._offsets = [jump[0] for jump in self._jumps]

    def in_original(self, start: int, end: int) -> tuple[int, int]:
        """Convert a span's start and end to offsets in the original text."""
        here, _, there = self._jumps[bisect_right(self._offsets, start) - 1]
        last_here, last_end, last_there = self._jumps[bisect_right(self._offsets, end) - 1]
        return there + start - here, last_end if end == last_here else last_there + end - last_here


def readings_of(text: str) -> Iterator[Reading]:
    r"""Yield the text without its colour codes, and then its lines that have escapes, decoded.

    Both are searched, since what looks like an escape may not be one: `C:\Users\nancy`, or `%41` in a password.

    >>> [reading.text for reading in readings_of("key%3A &quot;x&quot;")]
    ['key%3A &quot;x&quot;', 'key: "x"']
    """
    plain = Reading(text)
    escaped = plain.lines_with(_ESCAPE_HINTS)
    yield _decoded(text, [(0, len(text))], _COLOUR) if "\x1b" in text else plain
    if escaped:
        yield _decoded(text, escaped, _ESCAPE)


def _decoded(text: str, lines: list[tuple[int, int]], escape: str) -> Reading:
    pieces: list[str] = []
    jumps: list[tuple[int, int, int]] = []
    length = reached = 0

    def add(piece: str, ends_at: int, goes_on_at: int) -> None:
        nonlocal length
        pieces.append(piece)
        length += len(piece)
        if jumps and jumps[-1][0] == length:  # nothing stands between two escapes
            ends_at = jumps.pop()[1]
        jumps.append((length, ends_at, goes_on_at))

    for start, end in lines:
        separator = "\n" if start == reached + 1 else APART
        add(separator if pieces else "", start, start)
        reached = start
        for match in compiled(escape).finditer(text, start, end):
            character = _character(match)
            add(text[reached : match.start()] + character, match.end() if character else match.start(), match.end())
            reached = match.end()
        add(text[reached:end], end, end)
        reached = end
    return Reading("".join(pieces), jumps)


def _character(escape: re.Match[str]) -> str:
    kind = escape.lastgroup
    if kind == "letter":
        return _LETTERS[escape[kind]]
    if kind in ("code", "percent"):
        return chr(int(escape[kind], 16))
    if kind == "entity":
        import html

        return html.unescape(escape[kind])
    return escape["itself"] if kind == "itself" else ""
