"""Refuse a file that cannot be a report, and say what it is."""

from __future__ import annotations

import re

from diagtools.ingest.read.decoding import decode
from diagtools.util.errors import InputError

_SAMPLE_CHARACTERS = 1 << 16
_BINARY_KINDS = (
    (rb"\x89PNG\r?\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}", "an image"),
    (rb"%PDF-\d", "a PDF"),
    (rb"\x1f\x8b\x08|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d1AY|7z\xbc\xaf|Rar!\x1a", "an archive; unpack it first"),
)


def checked_text(data: bytes, label: str) -> str:
    """Return a file's text. Raises InputError if the file is empty or binary."""
    refuse_binary(data, label)
    text = decode(data)
    if not text.strip("\0\ufeff \t\r\n"):
        raise InputError(f"{label} is empty")
    return text


def refuse_binary(start: bytes, label: str) -> None:
    """Raise InputError if a file that starts with these bytes is not text."""
    for magic, kind in _BINARY_KINDS:
        if re.match(magic, start, re.DOTALL):
            raise InputError(f"{label} is not text: it is {kind}")
    # A truncated or rotated log may have long runs of NUL, which say nothing either way.
    sample = decode(start[: 4 * _SAMPLE_CHARACTERS]).replace("\0" * 16, "")[:_SAMPLE_CHARACTERS]
    controls = len(re.findall("[\x00-\x06\x0e-\x1a\x1c-\x1f]", sample))
    if controls > 16 and controls > len(sample) / 20:
        raise InputError(f"{label} is not text: it holds binary data")
