"""A page as a list of blocks, so that one wording serves every format.

Strings are sentences in the sense of `diagtools.util.text`: nothing in them but a code span is markup.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from diagtools.util.text import WEB_ADDRESS

Tone = Literal["bad", "good", "plain"]


@dataclass(frozen=True)
class Heading:
    """A section title."""

    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    """A paragraph, which can have a bold label or be shown as a banner."""

    text: str
    label: str = ""  # set in bold before the text
    tone: Tone | None = None  # makes it a coloured banner; the words must say the same


@dataclass(frozen=True)
class Items:
    """A bulleted list."""

    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """A table with one header row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: Collection[tuple[int, int]] = ()  # the row and the column of each cell that differs from its neighbours


@dataclass(frozen=True)
class Verbatim:
    """Text that is shown exactly as it is, such as lines of a log."""

    text: str


@dataclass(frozen=True)
class Listing:
    """Released code. A line's first character marks it: `>` the crashing line; in a diff, `+`, `-` and `@`."""

    text: str
    language: Literal["python", "diff"]


@dataclass(frozen=True)
class Links:
    """Links to threads. They come from our rules or from a tracker, never from a report's text."""

    urls: Sequence[str]
    label: str = "Upstream"

    @property
    def addresses(self) -> list[str]:
        """The URLs that are plain web addresses. A stored result can have any text in their place."""
        return [url for url in self.urls if re.fullmatch(WEB_ADDRESS, url)]


@dataclass(frozen=True)
class Folded:
    """Blocks that stay hidden under a title until the reader opens it."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Picture:
    """A figure, with a description for readers who cannot see it."""

    draw: Callable[[], bytes] = field(compare=False)  # a PNG, made only by a format that shows it
    description: str
    mermaid: str | None = None  # the same for Markdown, which shows no picture


Block = Heading | Paragraph | Items | Table | Verbatim | Listing | Links | Folded | Picture


def under_headings(sections: Mapping[str, Sequence[Block]], level: int = 2) -> list[Block]:
    """Return each section that is not empty under its title."""
    blocks: list[Block] = []
    for title, section in sections.items():
        if section:
            blocks += [Heading(title, level), *section]
    return blocks


def labelled_list(label: str, items: Sequence[str]) -> list[Block]:
    """Return a list under its label, or nothing if it is empty."""
    return [Paragraph("", label), Items(items)] if items else []


def unlike_the_first(rows: Sequence[Sequence[str]]) -> set[tuple[int, int]]:
    """Return the cells that differ from the first value of their row. A row starts with its name."""
    return {(line, column) for line, row in enumerate(rows) for column in range(2, len(row)) if row[column] != row[1]}


def link_label(url: str) -> str:
    """Return a short label for a URL: `vllm#25811` for a GitHub thread, or else the host name."""
    parts = url.split("/")
    return f"{parts[-3]}#{parts[-1]}" if parts[2] == "github.com" and parts[-1].isdecimal() else parts[2]
