"""A page as a list of blocks, so that one wording serves every format.

Strings are sentences in the sense of `diagtools.text`: nothing in them but a code span is markup.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    label: str = ""  # set in bold before the text
    tone: Literal["bad", "good", "plain"] | None = None  # sets it off as a banner; the words must say the same


@dataclass(frozen=True)
class Items:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Verbatim:
    text: str


@dataclass(frozen=True)
class Listing:
    """Released code. A line's first character marks it: `>` the crashing line; in a diff, `+`, `-` and `@`."""

    text: str
    language: Literal["python", "diff"]


@dataclass(frozen=True)
class Links:
    """Upstream threads. They come from our rules, never from a report."""

    urls: Sequence[str]


@dataclass(frozen=True)
class Folded:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Picture:
    draw: Callable[[], bytes]  # a PNG, made only by a format that shows it
    description: str
    mermaid: str | None = None  # the same for Markdown, which shows no picture


Block = Heading | Paragraph | Items | Table | Verbatim | Listing | Links | Folded | Picture


def link_label(url: str) -> str:
    """`vllm#25811` for a GitHub thread, and else the site."""
    parts = url.split("/")
    return f"{parts[-3]}#{parts[-1]}" if parts[2] == "github.com" and parts[-1].isdecimal() else parts[2]
