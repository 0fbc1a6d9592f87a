"""A sensitive value's place, and a pattern that finds such places."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from diagtools.facts.redact.unescaped import Reading, compiled

ALIAS = re.compile(r"<(secret|email|gpu|address|user|host)(?:-(\d{1,9}))?>")


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    value: str  # as decoded; the same value always gets the same alias
    is_guess: bool = False  # only its looks say that it is a secret


class Finder:
    """`pattern` is tried only on the lines that have one of the `hints`. Its first group is the value.

    `sample` is a line that it is meant for, and a test holds it to that.
    """

    def __init__(self, sample: str, pattern: str, *hints: str) -> None:
        self.sample, self.pattern, self.hints = sample, pattern, hints

    def matches(self, reading: Reading) -> Iterator[re.Match[str]]:
        for start, end in reading.lines_with(self.hints):
            yield from compiled(self.pattern).finditer(reading.text, start, end)


def span_of(match: re.Match[str], kind: str, group: int | str = 1) -> Span:
    return Span(*match.span(group), kind, match[group])
