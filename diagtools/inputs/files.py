"""Read the parts of a report."""

from __future__ import annotations

import codecs
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from diagtools.errors import InputError

MAX_BYTES = 200 << 20
_SAMPLE_BYTES = 1 << 16
_BINARY_KINDS = (
    (rb"\x89PNG\r?\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}", "an image"),
    (rb"%PDF-\d", "a PDF"),
    (rb"\x1f\x8b\x08|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d1AY", "an archive; unpack it first"),
)
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class Source:
    name: str
    text: str


def read_sources(paths: Sequence[str]) -> list[Source]:
    """Sources are named without their folders, which can give away a user name."""
    sources: list[Source] = []
    for path in paths:
        label = "standard input" if path == "-" else path
        name = "stdin" if path == "-" else Path(path).name
        if any(source.name == name for source in sources):
            name = f"{name} ({len(sources) + 1})"
        sources.append(Source(name, decode(read_bytes(path, label), label)))
    return sources


def read_bytes(path: str, label: str) -> bytes:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {label}: {(error.strerror or str(error)).lower()}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{label} is over {MAX_BYTES >> 20} MiB; pass its start-up lines and its last part")
    return data


def decode(data: bytes, label: str) -> str:
    for magic, kind in _BINARY_KINDS:
        if re.match(magic, data, re.DOTALL):
            raise InputError(f"{label} is not text: it is {kind}")
    text = data.decode(encoding_of(data), errors="replace")
    # A truncated or rotated log may hold long runs of NUL, which say nothing either way.
    sample = text.replace("\0" * 16, "")[:_SAMPLE_BYTES]
    controls = len(re.findall("[\x00-\x06\x0e-\x1a\x1c-\x1f]", sample))
    if controls > 16 and controls > len(sample) / 20:
        raise InputError(f"{label} is not text: it holds binary data")
    if not text.strip("\0\ufeff \t\r\n"):
        raise InputError(f"{label} is empty")
    return text


def encoding_of(data: bytes) -> str:
    for mark, encoding in _BOMS:
        if data.startswith(mark):
            return encoding
    head = data[:512]
    for encoding, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if high.count(0) > 0.8 * len(high) and 0 not in low:
            return encoding
    return "utf-8-sig"
