"""The first pass over a large log: where do any of these words end?"""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter

from diagtools.util.scanner import scanner


class Matcher:
    """A search for many plain words at once."""

    def __init__(self, words: Sequence[bytes]) -> None:
        self._words = words
        self._scan = scanner(words, are_words=True)

    def hits(self, data: bytes, start: int, end: int) -> list[tuple[int, int]]:
        """Return each hit's position in the list of words and the offset of its end, in the order of those offsets."""
        found: list[tuple[int, int]] = []

        def note(word: int, _start: int, stop: int, _flags: int, _context: object) -> None:
            found.append((word, start + stop))

        if self._scan:
            self._scan(memoryview(data)[start:end], note)
        for position, word in enumerate(() if self._scan else self._words):
            at = data.find(word, start, end)
            while at >= 0:
                found.append((position, at + len(word)))
                at = data.find(word, at + 1, end)
        return sorted(found, key=itemgetter(1))
