"""Find the few lines that are worth a close look, by searching all of them at once."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate


class LineIndex:
    """Lines joined into one text, to be searched all at once.

    One search of the joined text costs far less than a call for each line. Each line follows a line break.
    """

    def __init__(self, lines: list[str]) -> None:
        self.whole = "\n" + "\n".join(lines) + "\n"
        self._starts = [0, *accumulate([len(line) + 1 for line in lines])]

    def holding(self, words: Iterable[str]) -> list[int]:
        """Return the positions of the lines that contain any of these words, in order."""
        found, whole, starts = set(), self.whole, self._starts
        for word in words:
            at = whole.find(word)
            while 0 <= at < starts[-1]:
                after = bisect_right(starts, at)
                found.add(after - 1)
                at = whole.find(word, starts[after])
        return sorted(found)

    def matching(self, patterns: Iterable[re.Pattern[str]]) -> list[int]:
        """Return the positions of the lines that match any pattern. One that starts with plain text is fast."""
        found, whole, starts = set(), self.whole, self._starts
        for pattern in patterns:
            match = pattern.search(whole)
            while match and match.start() < starts[-1]:
                after = bisect_right(starts, match.start())
                found.add(after - 1)
                match = pattern.search(whole, starts[after])
        return sorted(found)
