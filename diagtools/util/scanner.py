"""Search for many words or patterns at once, with hyperscan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

# Gets a hit's position in the list, 0, the offset of the hit's end, and two more arguments of no use to us.
OnHit = Callable[[int, int, int, int, Any], None]
Scan = Callable[[bytes | memoryview, OnHit], object]


def scanner(expressions: Sequence[bytes], *, are_words: bool) -> Scan | None:
    """Return a function that scans for all of these, or None if hyperscan has no wheel for this processor.

    It serves one thread at a time. A pattern's look-ahead or look-behind is ignored, so it may hit too often.
    """
    try:
        import hyperscan
    except ImportError:
        return None
    database = hyperscan.Database()
    flags = 0 if are_words else hyperscan.HS_FLAG_PREFILTER
    database.compile(expressions=list(expressions), ids=list(range(len(expressions))), flags=flags, literal=are_words)
    return database.scan  # type: ignore[return-value]
