"""Patterns that are compiled on first use. One report needs only some, and compiling all would slow every command."""

from __future__ import annotations

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)  # later calls go straight to the compiled pattern
        return found


def lazy_pattern(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Return what `re.compile` does, for use through its methods.

    >>> lazy_pattern("b+", re.IGNORECASE).search("aBB")[0]
    'BB'
    """
    return cast("re.Pattern[str]", _LazyPattern(pattern, flags))
