"""The small pieces of English that every view needs."""

from __future__ import annotations

from diagtools.util.text import spans


def plural(noun: str, count: int) -> str:
    """Return the noun as it is written after this count: "GPU" after 1, and "GPUs" after any other."""
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 run" or "1,200 runs"."""
    return f"{count:,} {plural(noun, count)}"


def was_or_were(count: int) -> str:
    """Return the verb for a subject of this count."""
    return "was" if count == 1 else "were"


def capitalised(text: str) -> str:
    """Return the text with a capital first. Unlike `str.capitalize`, it leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def plain(sentence: str) -> str:
    """Return a sentence without the marks of its code spans."""
    return "".join(text for text, _ in spans(sentence))
