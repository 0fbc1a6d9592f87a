"""What a wheel's directory says of one file."""

from __future__ import annotations

import zlib
from typing import NamedTuple


class Member(NamedTuple):
    """A file's checksum and size, and where it lies in the wheel."""

    checksum: int
    size: int
    start: int = 0  # of its record in the wheel
    end: int = 0
    method: int = 0

    @property
    def key(self) -> str:
        """A name for the content, which is the same in every release in which the file is the same."""
        return f"{self.checksum:08x}-{self.size:d}"

    def matches(self, content: bytes) -> bool:
        """Say whether these bytes have the file's checksum and size."""
        return (zlib.crc32(content), len(content)) == (self.checksum, self.size)
