"""Where the cache is, how a download enters it, and its releases: one zip of Python files for each."""

from __future__ import annotations

import contextlib
import logging
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packaging.version import Version

from diagtools.engines.registry import PROJECTS
from diagtools.upstream.build import Build, UnavailableError, is_own_source
from diagtools.upstream.pip_config import read_pip_config
from diagtools.upstream.small_files import keep, kept
from diagtools.upstream.wheel_reader import WheelReader
from diagtools.util.errors import is_full_disk
from diagtools.util.folder_lock import in_use
from diagtools.util.progress import progress_bar
from diagtools.util.scratch_folder import remove

if TYPE_CHECKING:
    from tqdm import tqdm

    from diagtools.upstream.package_index import Index

_log = logging.getLogger(__name__)
_LOCK_SECONDS = 3600


def cache_folder() -> Path:
    """Return the folder that DIAGTOOLS_CACHE names, or else the user's cache folder for diagtools."""
    if named := os.environ.get("DIAGTOOLS_CACHE"):
        return Path(named).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("diagtools", appauthor=False)


def replay_folder(*parts: str) -> Path:
    """Return a path in the part of the cache that replays use."""
    return cache_folder().joinpath("replay", *parts)


@contextlib.contextmanager
def using_cache() -> Iterator[None]:
    """Keep `cache --empty` away while the block, or the decorated function, runs."""
    with contextlib.suppress(OSError):  # whoever must write there says why it cannot
        cache_folder().mkdir(parents=True, exist_ok=True)
    with in_use(cache_folder()):
        yield


def known_project(project: str) -> str:
    """Return the project's name. Raises UnavailableError unless it is one that we may fetch."""
    if project not in PROJECTS:
        raise UnavailableError(f"{project} is not one of the known projects ({', '.join(PROJECTS)})")
    return project


def release_archive(project: str, release: Version) -> Path:
    """Return where a release's Python files are cached."""
    return cache_folder() / "releases" / f"{known_project(project)}-{release}.zip"


def is_whole(archive: Path) -> bool:
    """Say whether a cached zip is there and undamaged.

    Testing each member is slow, so the checksum of an archive that passed is kept beside it.
    """
    passed = archive.with_name(f"{archive.name}.crc")
    try:
        checksum = str(zlib.crc32(archive.read_bytes())).encode()
        if kept(passed) == checksum:
            return True
        with zipfile.ZipFile(archive) as opened:
            if opened.testzip() is not None:
                return False
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return False
    keep(passed, checksum)
    return True


def why_lacking(path: Path | None) -> str:
    """Return the words for a file or a folder that the cache cannot give: it is damaged, or not there."""
    return "damaged in the cache" if path and path.exists() else "not in the cache"


def fill_once(path: Path, is_undamaged: Callable[[Path], bool], fill: Callable[[Path], None]) -> None:
    """Make a file or a folder of the cache, unless it is there and undamaged. Raises UnavailableError.

    `fill` makes it under another name, so it appears whole or not at all. Other processes wait for it.
    """
    if is_undamaged(path):
        return
    from filelock import FileLock

    _log.debug("%s is %s", path.name, why_lacking(path))
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with using_cache(), FileLock(path.with_name(f"{path.name}.lock"), timeout=_LOCK_SECONDS):
            if is_undamaged(path):  # another process has just made it
                return
            remove(partial)  # of a process that was killed
            try:
                fill(partial)
                remove(path)
                partial.rename(path)
            finally:
                remove(partial)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UnavailableError(f"its wheel arrived damaged ({error})") from error
    except OSError as error:
        raise fetch_failure(error) from error


@using_cache()
def get_release(project: str, version: str, *, progress: bool = False) -> Build:
    """Return a release's files, fetched unless they are cached."""
    release = Version(version)
    archive = release_archive(project, release)
    _log.debug("%s %s: %s", project, release, archive)
    try:
        fill_once(archive, is_whole, lambda partial: _fetch(project, release, partial, progress))
    except (UnavailableError, ImportError) as error:
        raise UnavailableError(f"{project} {release} is {why_lacking(archive)}, and {error}") from error
    return Build(project, str(release), str(archive))


def _fetch(project: str, release: Version, archive: Path, progress: bool) -> None:
    index = open_index()
    wheel = index.find_wheel(project, release)
    with (
        tempfile.TemporaryFile(dir=archive.parent) as scratch,
        download_bar(wheel.filename, shown=progress) as bar,
        zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=7) as copy,
    ):
        reader = WheelReader(index.get, wheel, scratch=scratch, bar=bar)
        own = {path: member for path, member in reader.members().items() if is_own_source(project, path)}
        if not own:
            raise UnavailableError(f"its wheel has no Python files under {PROJECTS[project].name}/")
        for path, content in reader.read(own):
            copy.writestr(path, content)


def open_index() -> Index:
    """Return the package index that pip would use. Raises UnavailableError."""
    # Its libraries are slow to import, and a GPU host that was given a full cache may lack them.
    try:
        from diagtools.upstream.package_index import Index
    except ImportError as error:
        raise UnavailableError(str(error)) from error
    return Index(read_pip_config())


def download_bar(filename: str, *, shown: bool) -> tqdm[Any]:
    """Return a progress bar that is named after a wheel's project and version."""
    label = "Fetching " + " ".join(filename.split("-")[:2])
    return progress_bar(label, shown=shown, unit="B", unit_scale=True)


def fetch_failure(error: OSError) -> UnavailableError:
    """Return the error for a download that could not be read or not be written."""
    if is_full_disk(error):
        return UnavailableError(f"it cannot be written to the cache ({str(error.strerror).lower()})")
    from diagtools.util.web import describe_failure  # which imports requests

    return UnavailableError(f"fetching it failed ({describe_failure(error)})")
