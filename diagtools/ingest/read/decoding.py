"""Bytes to text."""

from __future__ import annotations

import json
import re

# A byte order mark, or letters with a NUL after each. A rotated or damaged UTF-8 log may start with NULs too.
_WIDE = rb"\A(?:\xff\xfe|\xfe\xff|\0\0\xfe\xff)|(?:[ -~]\0){8}"


def encoding_of(data: bytes) -> str:
    """Return the encoding of a file that starts with these bytes: UTF-8, UTF-16 or UTF-32."""
    return json.detect_encoding(data) if re.search(_WIDE, data[:512]) else "utf-8-sig"


def errors_for(encoding: str) -> str:
    """Return the error handler for an encoding. A byte that is not UTF-8 is kept as a surrogate, as in file names."""
    return "surrogateescape" if encoding.startswith("utf-8") else "replace"


def decode(data: bytes) -> str:
    """Return the text of a file, whatever its encoding."""
    encoding = encoding_of(data)
    return data.decode(encoding, errors_for(encoding))
