"""Put aliases in the place of spans."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable

from diagtools.facts.redact.finder import KINDS, Span

Alias = Callable[[str, str], str]  # from a kind and a value
_RANKS = {kind: rank for rank, kind in enumerate(KINDS)}


def merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order. Those that overlap become one, so that no part of a value is left."""
    apart: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, _RANKS[span.kind])):
        if not apart or span.start >= apart[-1].end:
            apart.append(span)
        elif span.end > apart[-1].end:
            apart[-1] = apart[-1]._replace(end=span.end)
    return apart


def replaced(text: str, spans: list[Span], alias: Alias, start: int, end: int) -> str:
    """Return the text from `start` to `end`, with an alias in place of each of the merged spans."""
    pieces = []
    for position in range(bisect_right(spans, start, key=lambda span: span.end), len(spans)):
        span = spans[position]
        if span.start >= end:
            break
        pieces += [text[start : span.start], alias(span.kind, span.value)]
        start = span.end
    return "".join([*pieces, text[start:end]])
