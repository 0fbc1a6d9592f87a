"""A folder of the cache. It appears whole or not at all, and is made again if it is damaged later.

Beside each is a list of its files. Reading them all takes seconds, so a file's checksum is compared only if its
time or its mode has changed, as they do when it is written to or the cache is copied.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from diagtools.upstream.cache import fill_once
from diagtools.upstream.small_files import write_whole

_log = logging.getLogger(__name__)


class _Listed(NamedTuple):
    """One file or folder. A folder has zeros, since Python adds its bytecode to it."""

    size: int = 0
    checksum: int = 0
    modified_ns: int = 0
    mode: int = 0


def made_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return the folder, after `fill` has made it unless it was there and undamaged."""

    def fill_and_list(partial: Path) -> None:
        partial.mkdir()
        fill(partial)
        _write_list(folder, {name: _listed(partial / name) for name in _names_in(partial)})

    fill_once(folder, _is_undamaged, fill_and_list)
    return folder


def _is_undamaged(folder: Path) -> bool:
    try:
        files = {name: _Listed(*values) for name, values in json.loads(_list_of(folder).read_bytes()).items()}
        touched = [name for name, listed in files.items() if _was_touched(f"{folder}/{name}", listed)]
        for name in touched:
            now = _listed(folder / name)
            if (now.size, now.checksum) != (files[name].size, files[name].checksum):
                raise ValueError(f"{name} has changed")
            files[name] = now
    except (OSError, ValueError, TypeError, AttributeError) as cause:
        _log.debug("%s is absent or damaged: %s", folder.name, cause)
        return False
    if touched:
        with contextlib.suppress(OSError):  # in a cache that cannot be written, they are read each time
            _write_list(folder, files)
    return folder.is_dir()


def _was_touched(path: str, listed: _Listed) -> bool:
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return listed != _Listed()
    return (status.st_size, status.st_mtime_ns, status.st_mode) != (listed.size, listed.modified_ns, listed.mode)


def _listed(path: Path) -> _Listed:
    status, checksum = path.lstat(), 0
    if stat.S_ISDIR(status.st_mode):
        return _Listed()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return _Listed(status.st_size, checksum, status.st_mtime_ns, status.st_mode)


def _names_in(folder: Path) -> Iterator[str]:
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if "__pycache__" not in name.parts:  # Python writes these again as it likes
            yield name.as_posix()


def _list_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.files")


def _write_list(folder: Path, files: dict[str, _Listed]) -> None:
    write_whole(_list_of(folder), json.dumps(files, separators=(",", ":")).encode())
