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

from diagtools.upstream.cache import fetch_failure, using_cache
from diagtools.util.scratch_folder import remove, scratch_beside

_log = logging.getLogger(__name__)
_LOCK_SECONDS = 3600


class _Listed(NamedTuple):
    """One file or folder. A folder has zeros, since Python adds its bytecode to it."""

    size: int = 0
    checksum: int = 0
    modified_ns: int = 0
    mode: int = 0


def made_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return the folder, after `fill` has made it unless it was there and undamaged."""
    if _is_undamaged(folder):
        return folder
    from filelock import FileLock

    partial = folder.with_name(f"{folder.name}.partial")
    try:
        with using_cache():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_name(f"{folder.name}.lock"), timeout=_LOCK_SECONDS):
                if _is_undamaged(folder):  # another process has just made it
                    return folder
                remove(partial)
                partial.mkdir()
                try:
                    fill(partial)
                    _write_list(folder, {name: _listed(partial / name) for name in _names_in(partial)})
                    remove(folder)
                    partial.rename(folder)
                finally:
                    remove(partial)
    except OSError as error:
        raise fetch_failure(error) from error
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
    with scratch_beside(folder) as scratch:
        (scratch / "list").write_text(json.dumps(files, separators=(",", ":")), encoding="utf-8")
        (scratch / "list").replace(_list_of(folder))
