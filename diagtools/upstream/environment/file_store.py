"""The files of every release and commit that a replay runs, each kept once under git's name for its content.

A revision's folder holds hard links to them.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from pathlib import Path

from diagtools.upstream.cache import replay_folder
from diagtools.upstream.small_files import write_whole


class FileStore:
    """The store in the cache."""

    def __init__(self) -> None:
        self._folder = replay_folder("files")

    def put(self, content: bytes) -> str:
        """Keep a file's content, and return its name."""
        name = blob_name(content)
        if self.read(name) is None:
            write_whole(self._folder / name, content)
        return name

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if it is absent or damaged."""
        try:
            content = (self._folder / name).read_bytes()
        except OSError:
            return None
        return content if blob_name(content) == name else None

    def link(self, name: str, target: Path) -> None:
        """Put a file of the store at `target`."""
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(self._folder / name, target)
        except OSError:  # a file can have only so many links, and each revision has hundreds of empty ones
            shutil.copyfile(self._folder / name, target)


def blob_name(content: bytes) -> str:
    """Return the name that git gives to a file with this content.

    >>> blob_name(b"")
    'e69de29bb2d1d6434b8b29ae775ad8c2e48c5391'
    """
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
