"""A sensitive value's place, and a pattern that finds such places."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from diagtools.facts.redact.hints import compiled, hints
from diagtools.facts.redact.unescaped import Reading

# Where two spans start together and are as long, the first kind here names the alias.
KINDS = {
    "secret": "secret",
    "email": "e-mail address",
    "gpu": "GPU UUID",
    "address": "address",
    "user": "user name",
    "host": "host name",
    "id": "identifier",
    "folder": "folder name",
    "file": "file name",
    "name": "other name",
    "text": "free text",
}
ALIAS = re.compile(rf"<({'|'.join(KINDS)})(?:-(\d{{1,9}}))?>")
ANY_ALIAS = rf"<(?:{'|'.join(KINDS)})(?:-\d{{1,9}})?>"  # for use inside another pattern


class Span(NamedTuple):
    """The place of one sensitive value in a text, and its kind."""

    start: int
    end: int
    kind: str
    value: str  # as decoded; the same value always gets the same alias
    is_guess: bool = False  # only its looks say that it is a secret


class Finder:
    """A pattern that finds one form of sensitive value. Its first group is the value.

    It is tried only on the lines that have one of `its_hints`.
    `sample` is a line that it must match, and a test checks that it does.
    """

    def __init__(self, sample: str, pattern: str, *its_hints: str) -> None:
        self.sample, self.pattern, self.hints = sample, pattern, hints(*its_hints)

    def matches(self, reading: Reading) -> Iterator[re.Match[str]]:
        """Yield the pattern's matches on the lines that have a hint."""
        for start, end in reading.lines_with(self.hints):
            yield from compiled(self.pattern).finditer(reading.text, start, end)


def span_of(match: re.Match[str], kind: str, group: int | str = 1) -> Span:
    """Return one group of a match as a span of this kind."""
    return Span(match.start(group), match.end(group), kind, match[group])
