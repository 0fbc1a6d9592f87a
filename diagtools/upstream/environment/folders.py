"""The folders of the cache that replays use. Each appears whole, or not at all."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import cache_folder

_LOCK_SECONDS = 3600


def replay_folder(*parts: str) -> Path:
    """Return a path in the part of the cache that replays use."""
    return cache_folder().joinpath("replay", *parts)


def made_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return the folder, after `fill` has made it unless it was there. An interrupted `fill` starts again."""
    if folder.is_dir():
        return folder
    from filelock import FileLock

    from diagtools.util.web import describe_failure

    partial = folder.with_name(f"{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock"), timeout=_LOCK_SECONDS):
            if not folder.is_dir():  # else another process has just made it
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    fill(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise UnavailableError(f"fetching it failed ({describe_failure(error)})") from error
    return folder
