"""The text by which a rule recognises a line of a log."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Signature:
    """A description of a log line: it contains one of `words`, and `pattern` is found in it.

    `words` are plain text. The first pass over a large log looks only for them, so choose words that healthy lines
    do not have. `pattern` sees one line, without its prefixes, and must take linear time: bound each repeat.
    """

    name: str
    words: tuple[str, ...]
    pattern: str

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def is_hinted_in(self, text: str) -> bool:
        """Return whether the text contains one of the signature's words."""
        for word in self.words:  # noqa: SIM110  (any() takes twice as long, and this is the hottest loop)
            if word in text:
                return True
        return False

    def search(self, line: str) -> re.Match[str] | None:
        """Return the pattern's match in a line, or None if it has no match or none of the words."""
        return self._compiled.search(line) if self.is_hinted_in(line) else None
