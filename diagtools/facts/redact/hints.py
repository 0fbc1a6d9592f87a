"""Find the few lines on which a costly pattern is worth trying.

A hint is a cheap pattern for the lower-cased text, and never matches a line break. It should have no look-behind,
which hyperscan ignores.
"""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Iterator

from diagtools.util.scanner import Scan, scanner

compiled = functools.cache(re.compile)  # most patterns are never needed, and compiling all would slow every command

Line = tuple[int, int]  # its start and its end
_ALL_HINTS: list[str] = []
# hyperscan takes as long to start as this many characters take without it.
_WORTH_A_SCANNER = 1_000_000
_characters_seen = 0


def hints(*patterns: str) -> tuple[str, ...]:
    """Declare hints as a module is imported, so that one scan can look for all of them."""
    _ALL_HINTS.extend(pattern for pattern in patterns if pattern not in _ALL_HINTS)
    return patterns


class HintedText:
    """A text that can be asked where a hint is. `re` always decides, and hyperscan only tells it where to look."""

    def __init__(self, text: str) -> None:
        self.text = text
        # str.lower() changes the length of a few letters, and offsets must stay.
        self.lowered = text.encode("latin-1", "replace").lower().decode("latin-1")
        self._lines: dict[str, list[Line]] = {}

    def lines_with(self, hints: tuple[str, ...]) -> list[Line]:
        """Return each line that has one of the hints."""
        lines: list[Line] = []
        for hint in hints:
            if hint not in self._lines:
                self._lines[hint] = self._search(hint)
            lines += self._lines[hint]
        return sorted(set(lines)) if lines and len(hints) > 1 else lines  # most hints are on no line

    def matches_of(self, hint: str) -> Iterator[re.Match[str]]:
        """Yield each match of a hint."""
        for start, end in self.lines_with((hint,)):
            yield from compiled(hint).finditer(self.lowered, start, end)

    def _search(self, hint: str) -> list[Line]:
        text, end, lines = self.lowered, 0, []
        if hint not in self._scanned:
            while match := compiled(hint).search(text, end):
                start, end = _line_at(text, match.start())
                lines.append((start, end))
            return lines
        for stop in sorted(self._scanned[hint]):
            if stop > end:
                start, end = _line_at(text, stop - 1)
                if compiled(hint).search(text, start, end):
                    lines.append((start, end))
        return lines

    @functools.cached_property
    def _scanned(self) -> dict[str, list[int]]:
        """Where hyperscan sees each hint end. It is empty if hyperscan is not used."""
        global _characters_seen
        _characters_seen += len(self.text)
        if _characters_seen < _WORTH_A_SCANNER or not (scan := _scanner(len(_ALL_HINTS), threading.get_ident())):
            return {}
        stops: list[list[int]] = [[] for _ in _ALL_HINTS]
        data = self.lowered.encode("latin-1")
        if not self.lowered.isascii():
            data = data.translate(_as_ascii())
        scan(data, lambda hint, _start, stop, _flags, _context: stops[hint].append(stop))
        return dict(zip(_ALL_HINTS, stops, strict=True))


def _line_at(text: str, at: int) -> Line:
    end = text.find("\n", at)
    return text.rfind("\n", 0, at) + 1, len(text) if end < 0 else end


@functools.lru_cache(8)
def _scanner(hint_count: int, thread: int) -> Scan | None:
    return scanner([hint.encode() for hint in _ALL_HINTS[:hint_count]], are_words=False)


@functools.cache
def _as_ascii() -> bytes:
    r"""To hyperscan `é` is no `\w`. So it gets a capital letter, which is one and is in no hint."""
    return bytes(ord("X") if chr(code).isalnum() and code > 127 else code for code in range(256))
