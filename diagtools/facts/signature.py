"""The text by which a rule knows a line of a log."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Signature:
    """A line that holds one of `words`, and in which `pattern` is found.

    `words` are plain text. They alone are looked for in the first pass over a large log, so choose ones that
    healthy lines lack. `pattern` sees one line, without its prefixes, and must take linear time: bound each repeat.
    """

    name: str
    words: tuple[str, ...]
    pattern: str

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def is_hinted_in(self, text: str) -> bool:
        for word in self.words:  # noqa: SIM110  (any() takes twice as long, and this is the hottest loop)
            if word in text:
                return True
        return False

    def search(self, line: str) -> re.Match[str] | None:
        return self._compiled.search(line) if self.is_hinted_in(line) else None
