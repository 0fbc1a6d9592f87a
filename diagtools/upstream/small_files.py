"""Small files of the cache. Each ends in its checksum, so a cut or damaged one is as good as absent.

Standard library only.
"""

from __future__ import annotations

import contextlib
import zlib
from pathlib import Path


def keep(path: Path, content: bytes) -> None:
    """Store a small file. A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content + _ending(content))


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
