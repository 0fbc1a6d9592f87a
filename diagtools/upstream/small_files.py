"""Small files of the cache. One that is kept ends in its checksum, so a damaged one is as good as absent.

Standard library only.
"""

from __future__ import annotations

import contextlib
import os
import zlib
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that another process reads the old one or the new one, and never a part. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def keep(path: Path, content: bytes) -> None:
    """Store a small file. A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        write_whole(path, content + _ending(content))


def kept(path: Path) -> bytes | None:
    """Return what `keep` has stored, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[: -len(_ending(b""))]
    return content if stored == content + _ending(content) else None


def _ending(content: bytes) -> bytes:
    return b"\n%08x" % zlib.crc32(content)
