"""The cache of fetched releases: one zip of Python files for each."""

from __future__ import annotations

import contextlib
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from packaging.version import Version

from diagtools.engines.registry import PROJECTS
from diagtools.upstream.build import Build, UnavailableError

_LOCK_SECONDS = 1800


def cache_folder() -> Path:
    if named := os.environ.get("DIAGTOOLS_CACHE"):
        return Path(named).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("diagtools", appauthor=False)


def known_project(project: str) -> str:
    if project not in PROJECTS:
        raise UnavailableError(f"{project} is not one of the known projects ({', '.join(PROJECTS)})")
    return project


def release_archive(project: str, release: Version) -> Path:
    return cache_folder() / "releases" / f"{known_project(project)}-{release}.zip"


def keep(path: Path, content: bytes) -> None:
    """Store a small file whole or not at all. A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.urandom(6).hex()}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def is_whole(archive: Path) -> bool:
    """Testing each member is slow, so the checksum of an archive that passed is kept beside it."""
    passed = archive.with_name(f"{archive.name}.crc")
    try:
        checksum = str(zlib.crc32(archive.read_bytes())).encode()
        if passed.is_file() and passed.read_bytes() == checksum:
            return True
        with zipfile.ZipFile(archive) as opened:
            if opened.testzip() is not None:
                return False
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return False
    keep(passed, checksum)
    return True


def why_lacking(archive: Path | None) -> str:
    return "damaged in the cache" if archive and archive.exists() else "not in the cache"


def get_release(project: str, version: str, *, progress: bool = False) -> Build:
    """A release's files, fetched unless they are cached."""
    release = Version(version)
    archive = release_archive(project, release)
    if not is_whole(archive):
        try:
            _fetch(project, release, archive, progress)
        except (UnavailableError, ImportError) as error:
            raise UnavailableError(f"{project} {release} is {why_lacking(archive)}, and {error}") from error
    return Build(project, str(release), str(archive))


def _fetch(project: str, release: Version, archive: Path, progress: bool) -> None:
    from diagtools.upstream.download import copy_python_files
    from diagtools.upstream.package_index import Index
    from diagtools.upstream.pip_config import read_pip_config

    with filling(archive) as target:
        if target:
            index = Index(read_pip_config())
            wheel = index.find_wheel(project, release)
            with tempfile.TemporaryFile(dir=archive.parent) as scratch:
                copy_python_files(index, wheel, PROJECTS[project].name, scratch, target, progress=progress)


@contextlib.contextmanager
def filling(archive: Path) -> Iterator[IO[bytes] | None]:
    """The file to write an archive to, or None if another process has just made it."""
    from filelock import FileLock

    from diagtools.util.web import describe_failure

    partial = archive.with_suffix(".partial")
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        # The lock dies with its holder, and the archive appears only by a rename once it is whole.
        with FileLock(archive.with_suffix(".lock"), timeout=_LOCK_SECONDS):
            if is_whole(archive):
                yield None
                return
            try:
                with partial.open("w+b") as target:
                    yield target
                    target.flush()
                    os.fsync(target.fileno())
                partial.replace(archive)
            finally:
                partial.unlink(missing_ok=True)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UnavailableError(f"its wheel arrived damaged ({error})") from error
    except OSError as error:
        raise UnavailableError(f"fetching it failed ({describe_failure(error)})") from error
