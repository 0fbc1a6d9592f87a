"""Bytes to text, whatever wrote them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator

from diagtools.util.errors import InputError

_SAMPLE_BYTES = 1 << 16
_BINARY_KINDS = (
    (rb"\x89PNG\r?\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}", "an image"),
    (rb"%PDF-\d", "a PDF"),
    (rb"\x1f\x8b\x08|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d1AY|7z\xbc\xaf|Rar!\x1a", "an archive; unpack it first"),
)
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Facts are ASCII, so a code page matters only for the spaces and quotes between them.
_PUNCTUATION = {0xA0: " ", 0xFF: " ", 0x91: "'", 0x92: "'", 0x93: '"', 0x94: '"', 0x96: "-", 0x97: "-"}
_ANY_CODE_PAGE = "diagtools-any-code-page"


def _from_code_page(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return _PUNCTUATION.get(error.object[error.start], "\ufffd"), error.start + 1


codecs.register_error(_ANY_CODE_PAGE, _from_code_page)


def decode(data: bytes, label: str) -> str:
    refuse_binary(data, label)
    encoding = encoding_of(data)
    text = from_utf8(data) if encoding == "utf-8-sig" else data.decode(encoding, errors="replace")
    if not text.strip("\0\ufeff \t\r\n"):
        raise InputError(f"{label} is empty")
    return text


def from_utf8(data: bytes) -> str:
    return data.decode("utf-8-sig", errors=_ANY_CODE_PAGE)


def refuse_binary(start: bytes, label: str) -> None:
    for magic, kind in _BINARY_KINDS:
        if re.match(magic, start, re.DOTALL):
            raise InputError(f"{label} is not text: it is {kind}")
    # A truncated or rotated log may hold long runs of NUL, which say nothing either way.
    sample = start[: 4 * _SAMPLE_BYTES].decode(encoding_of(start), "replace").replace("\0" * 16, "")[:_SAMPLE_BYTES]
    controls = len(re.findall("[\x00-\x06\x0e-\x1a\x1c-\x1f]", sample))
    if controls > 16 and controls > len(sample) / 20:
        raise InputError(f"{label} is not text: it holds binary data")


def encoding_of(data: bytes) -> str:
    for mark, encoding in _BOMS:
        if data.startswith(mark):
            return encoding
    head = data[:512]
    for encoding, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if high.count(0) > 0.8 * len(high) and 0 not in low:
            return encoding
    return "utf-8-sig"


def as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    if encoding == "utf-8-sig":
        return iter(chunks)
    return (text.encode(errors="replace") for text in codecs.iterdecode(chunks, encoding, errors="replace"))
