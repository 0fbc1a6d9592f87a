"""What the cache holds on disk, and emptying it."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from diagtools.upstream.cache import cache_folder
from diagtools.util.errors import InputError
from diagtools.util.folder_lock import InUseError, not_in_use

# The folders that diagtools can fill again by itself.
# DIAGTOOLS_CACHE may name a folder with other things in it, which must survive.
OWN_FOLDERS = {
    "bytecode": "the compiled Python files of releases",
    "compiled": "kernels compiled for a GPU",
    "index": "lists of releases",
    "releases": "the Python files of releases",
    "replay": "what replays need",
    "sources": "single files of releases",
    "unpacked": "unpacked wheels for a GPU",
    "wheels": "wheels for a GPU",
}
INDEXES = "tracker"  # an index may be hours of work, or a colleague's gift, so it is never removed
_BLOCK = 512  # the unit of st_blocks


@dataclass(frozen=True)
class CachedFolder:
    """One folder at the top of the cache."""

    name: str
    size: int  # bytes on disk
    is_ours: bool  # whether emptying removes it
    parts: dict[str, int]  # the size of each folder in `replay`, which is the one that grows


def cached_folders() -> list[CachedFolder]:
    """Return the cache's folders by name. A file with several hard links counts once, in the first that has it."""
    counted: set[tuple[int, int]] = set()

    def size_of(path: Path) -> int:
        size = 0
        for status in _statuses(path):
            if (status.st_dev, status.st_ino) not in counted:
                counted.add((status.st_dev, status.st_ino))
                size += _on_disk(status)
        return size

    folders = []
    for path in _folders_in(cache_folder()):
        is_ours = _is_ours(path)
        parts = {part.name: size_of(part) for part in _folders_in(path)} if is_ours and path.name == "replay" else {}
        folders.append(CachedFolder(path.name, sum(parts.values()) + size_of(path), is_ours, parts))
    return folders


def empty_cache() -> tuple[list[str], int]:
    """Remove the folders that diagtools can fill again. Return their names, and the bytes that this freed."""
    try:
        with not_in_use(cache_folder()):
            return _remove_ours()
    except InUseError:
        raise InputError("a replay, a reproducer or a download is using the cache, so nothing was removed") from None


def _remove_ours() -> tuple[list[str], int]:
    ours = [path for path in _folders_in(cache_folder()) if _is_ours(path)]
    statuses = [status for path in ours for status in _statuses(path)]
    links = Counter((status.st_dev, status.st_ino) for status in statuses)
    # A file that is also linked from elsewhere stays on the disk.
    freed = {
        (status.st_dev, status.st_ino): _on_disk(status)
        for status in statuses
        if stat.S_ISDIR(status.st_mode) or links[status.st_dev, status.st_ino] >= status.st_nlink
    }
    for path in ours:
        _remove(path)
    return [path.name for path in ours], sum(freed.values())


def _is_ours(path: Path) -> bool:
    # We make no link, and what one points to is not the cache's to remove.
    return path.name in OWN_FOLDERS and not path.is_symlink()


def _folders_in(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.is_dir())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot read {folder}: {(error.strerror or str(error)).lower()}") from error


def _statuses(path: Path) -> Iterator[os.stat_result]:
    """The status of a path and of all under it. Links are not followed, and what cannot be read is left out."""
    waiting = [str(path)]
    while waiting:
        current = waiting.pop()
        with contextlib.suppress(OSError):
            status = os.lstat(current)
            yield status
            if stat.S_ISDIR(status.st_mode):
                with os.scandir(current) as entries:
                    waiting += [entry.path for entry in entries]


def _on_disk(status: os.stat_result) -> int:
    return status.st_blocks * _BLOCK if hasattr(status, "st_blocks") else status.st_size


def _remove(folder: Path) -> None:
    # Nothing can be removed from a read-only folder, and a wheel can hold one.
    for inner, _, _ in os.walk(folder):
        if not os.access(inner, os.W_OK):
            with contextlib.suppress(OSError):
                Path(inner).chmod(stat.S_IRWXU)
    try:
        shutil.rmtree(folder)
    except OSError as error:
        raise InputError(f"cannot remove all of {folder}: {(error.strerror or str(error)).lower()}") from error
