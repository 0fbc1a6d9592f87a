"""Which releases of a project there are."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from packaging.version import InvalidVersion, Version

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import cache_folder, known_project, open_index
from diagtools.upstream.small_files import keep, kept

FRESH_SECONDS = 6 * 3600

# Asks the index for its versions, and says why some may be missing.
Ask = Callable[[], tuple[Iterable[Version], str | None]]


def released_versions(project: str) -> list[Version]:
    """Return the final and post releases that have a wheel, oldest first. Offline, they come from the cache."""
    return list_releases(project)[0]


def list_releases(project: str, ask: Ask | None = None) -> tuple[list[Version], str | None]:
    """Return the releases, and why the list may be out of date."""
    remembered, fresh = _read(_stored(project))
    if remembered and fresh:
        return remembered, None
    try:
        listed, problem = ask() if ask else open_index().wheels(project)
    except UnavailableError as error:
        listed, problem = (), str(error)
    if problem:
        return _finals([*listed, *remembered, *_cached(project)]), problem
    releases = _finals(listed)
    remember_releases(project, releases)
    return releases, None


def remember_releases(project: str, releases: Iterable[Version]) -> None:
    """Store the list that `list_releases` gives for as long as it is fresh."""
    keep(_stored(project), "\n".join(map(str, releases)).encode())


def _stored(project: str) -> Path:
    return cache_folder() / "index" / f"{known_project(project)}.txt"


def _read(stored: Path) -> tuple[list[Version], bool]:
    try:
        age = time.time() - stored.stat().st_mtime
    except OSError:
        return [], False
    return [Version(line) for line in (kept(stored) or b"").decode().split()], abs(age) < FRESH_SECONDS


def _cached(project: str) -> list[Version]:
    versions = []
    for archive in (cache_folder() / "releases").glob(f"{project}-*.zip"):
        with contextlib.suppress(InvalidVersion):
            versions.append(Version(archive.stem.removeprefix(f"{project}-")))
    for directory in (cache_folder() / "sources" / project).glob("*.json"):
        with contextlib.suppress(InvalidVersion):
            versions.append(Version(directory.stem))
    return versions


def _finals(versions: Iterable[Version]) -> list[Version]:
    return sorted({version for version in versions if not version.is_prerelease})
