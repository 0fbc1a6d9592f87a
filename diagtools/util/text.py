"""Our sentences are plain text with `code spans`; a report's own words enter them only through `code`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

# Control characters, and the invisible ones that reorder or hide text.
UNSEEN = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff"
_UNPRINTABLE = re.compile(f"[\r{UNSEEN}]")
WEB_ADDRESS = r"https?://[^\s()<>]+"  # with nothing that could end a link in Markdown
OPENING_QUOTE = "“"
_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")


def printable(text: str) -> str:
    """Return the text without control characters and invisible ones."""
    return _UNPRINTABLE.sub("", text)


def shorten(text: str, limit: int) -> str:
    """Return the text cut to `limit` characters, with an ellipsis if it was longer."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def fence_for(text: str, least: int) -> str:
    """Return a run of backticks that nothing in `text` can close."""
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(value: object, limit: int = 240) -> str:
    """Return any value as a code span on one line. This is what makes a report's words safe in a sentence."""
    text = shorten(" ".join(printable(str(value)).split()), limit) or '""'
    fence = fence_for(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def quoted(value: object, limit: int = 240) -> str:
    """Return someone's prose, such as a title. It is as safe as `code`, and a page sets it as ordinary text."""
    return f"{OPENING_QUOTE}{code(value, limit)}”"


def spans(sentence: str) -> Iterator[tuple[str, bool]]:
    """Yield the pieces of a sentence, each with whether it is code."""
    position = 0
    for match in _SPAN.finditer(sentence):
        yield sentence[position : match.start()], False
        yield match[2].strip(), True
        position = match.end()
    yield sentence[position:], False


def ranges(numbers: Iterable[int]) -> str:
    """Write numbers as ranges, such as `0-3,8` for 0, 1, 2, 3 and 8."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def listing(items: Iterable[object], last: str = "and") -> str:
    """Join items as a sentence does: `a, b and c`."""
    words = [str(item) for item in items]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def clipped(text: str, most: int) -> str:
    """Return the text with long lines shortened, and its middle left out if it has over `most` lines."""
    lines = [shorten(line, 700) for line in text.splitlines()]
    if len(lines) > most:
        lines[most - 8 : -8] = [f"({len(lines) - most} lines left out)"]
    return "\n".join(lines)


def at_most(most: int, names: Iterable[str]) -> list[str]:
    """Return the first few names, and then a count of the others.

    >>> at_most(2, "abcde")
    ['a', 'b', '3 more']
    """
    listed = list(names)
    if len(listed) > most:
        listed[most:] = [f"{len(listed) - most:,} more"]
    return listed
