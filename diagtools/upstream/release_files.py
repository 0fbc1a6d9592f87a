"""Single files of many releases: from the cache where it has them, or else from the wheels on the index."""

from __future__ import annotations

import json
import threading
import zipfile
from collections.abc import Callable, Iterable
from typing import TypeVar

from packaging.version import Version

from diagtools.upstream.budgeted_index import BudgetedIndex
from diagtools.upstream.build import VENDORED, UnavailableError, is_own_source
from diagtools.upstream.cache import cache_folder, is_whole, known_project, release_archive
from diagtools.upstream.release_list import list_releases
from diagtools.upstream.request_threads import Workers
from diagtools.upstream.small_files import keep, kept
from diagtools.upstream.wheel_reader import Member

T = TypeVar("T")
R = TypeVar("R")
_WORKERS = 6


class Sources:
    """The releases that one search reads, for use in a `with` block.

    It downloads at most `budget` bytes, and reports each download to `on_bytes`.
    """

    def __init__(self, budget: int, on_bytes: Callable[[int], object] = int) -> None:
        self.remote = BudgetedIndex(budget, on_bytes)
        self._releases: dict[tuple[str, Version], Release] = {}
        self._workers = Workers(_WORKERS)

    def __enter__(self) -> Sources:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remote.budget = -1  # after an interrupt, the threads stop at their next request
        self._workers.close()

    def versions(self, project: str) -> tuple[list[Version], str | None]:
        """Return the releases, oldest first, and why the list may be out of date."""
        return list_releases(project, lambda: self.remote.listing(project))

    def release(self, project: str, version: Version) -> Release:
        """Return one release. Nothing is downloaded until it is read."""
        return self._releases.setdefault((project, version), Release(self.remote, known_project(project), version))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Call a function on each item in the request threads, and return the results in order."""
        return self._workers.map(function, items)


class Release:
    """The files of one release, read one at a time.

    Every method may raise UnavailableError. A path is only ever looked up in the wheel's own directory.
    """

    def __init__(self, remote: BudgetedIndex, project: str, version: Version) -> None:
        self.project, self.version, self._remote = project, version, remote
        self._folder = cache_folder() / "sources" / project
        self._lock = threading.RLock()
        self._whole: dict[str, Member] | None = None
        self._listed: tuple[str, dict[str, Member]] | None = None

    def files(self) -> dict[str, Member]:
        """Return the project's own Python files, without those of the projects that it vendors."""
        if whole := self._in_whole_release():
            return whole
        return {path: member for path, member in self._directory()[1].items() if is_own_source(self.project, path)}

    def member(self, path: str) -> Member | None:
        """Return a file's checksum and size, or None if the release has no such file."""
        whole = self._in_whole_release()
        if whole and path.endswith(".py") and not path.partition("/")[2].startswith(VENDORED):
            return whole.get(path)
        return self._directory()[1].get(path)

    def read(self, path: str) -> str:
        """Return the text of one file."""
        return self._content(path).decode("utf-8-sig", "replace")

    def metadata(self) -> str:
        """Return the text of the wheel's METADATA."""
        paths = [path for path in self._directory()[1] if path.endswith("/METADATA") and path.count("/") == 1]
        if not paths:
            raise UnavailableError("its wheel has no metadata")
        return self.read(paths[0])

    def _content(self, path: str) -> bytes:
        if path in self._in_whole_release():
            with self._lock:
                return self._archive.read(path)
        filename, members = self._directory()
        if (member := members.get(path)) is None:
            raise UnavailableError("its wheel lacks the file")
        if (content := kept(self._folder / "files" / member.key)) is not None:
            return content
        wheel = self._remote.wheel(self.project, self.version)
        if wheel.filename != filename:  # another index, or another platform's wheel: the offsets are not its own
            member = self._directory(renew=True)[1].get(path, member)
        content = self._remote.content(wheel, member)
        keep(self._folder / "files" / member.key, content)
        return content

    def _in_whole_release(self) -> dict[str, Member]:
        with self._lock:
            if self._whole is None:
                self._whole = {}
                if is_whole(archive := release_archive(self.project, self.version)):
                    self._archive = zipfile.ZipFile(archive)
                    self._whole = {file.filename: Member(file.CRC, file.file_size) for file in self._archive.infolist()}
            return self._whole

    def _directory(self, *, renew: bool = False) -> tuple[str, dict[str, Member]]:
        stored = self._folder / f"{self.version}.json"
        with self._lock:
            if self._listed is None and (content := kept(stored)):
                filename, members = json.loads(content)
                self._listed = filename, {path: Member(*member) for path, member in members.items()}
            if self._listed is None or renew:
                wheel = self._remote.wheel(self.project, self.version)
                self._listed = wheel.filename, self._remote.members(wheel)
                keep(stored, json.dumps(self._listed, separators=(",", ":")).encode())
            return self._listed
