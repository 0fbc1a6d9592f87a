"""The package index as one search uses it: from several threads, within a budget, and never for a whole wheel."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from packaging.version import Version

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import fetch_failure, open_index
from diagtools.upstream.wheel_reader import Member, NoRangesError, Wheel, WheelReader

if TYPE_CHECKING:
    from diagtools.upstream.package_index import Index

_LARGEST_FILE = 8 << 20


class BudgetedIndex:
    """The index, safe for several threads. It downloads at most `budget` bytes, and reports each to `on_bytes`."""

    def __init__(self, budget: int, on_bytes: Callable[[int], object]) -> None:
        self.budget, self.downloaded, self._on_bytes = budget, 0, on_bytes
        self._own, self._lock = threading.local(), threading.RLock()
        self._listings: dict[str, tuple[dict[Version, Wheel], str | None]] = {}
        self._refusal: str | None = None  # one that every further request would meet too

    @property
    def _index(self) -> Index:
        # Neither a session nor its TLS context is made to be shared between threads.
        if not hasattr(self._own, "index"):
            self._own.index = open_index()
        index: Index = self._own.index
        return index

    def listing(self, project: str) -> tuple[dict[Version, Wheel], str | None]:
        """Return the project's wheels by version, and why some may be missing. The index is asked once."""
        with self._lock:
            if project not in self._listings:
                before = self._index.page_bytes
                self._listings[project] = self._index.wheels(project)
                self._spend(self._index.page_bytes - before)
            return self._listings[project]

    def wheel(self, project: str, version: Version) -> Wheel:
        """Return the wheel of one release."""
        wheels, problem = self.listing(project)
        if version not in wheels:
            raise UnavailableError(problem or "the package index has no wheel of that release")
        return wheels[version]

    def members(self, wheel: Wheel) -> dict[str, Member]:
        """Return the wheel's Python files and its metadata."""
        with self._reading(wheel) as reader:
            return reader.members()

    def content(self, wheel: Wheel, member: Member) -> bytes:
        """Return one file of the wheel."""
        if member.size > _LARGEST_FILE:
            raise UnavailableError("the file is too large to be source code")
        with self._reading(wheel) as reader:
            return dict(reader.read({"file": member}))["file"]

    @contextlib.contextmanager
    def _reading(self, wheel: Wheel) -> Iterator[WheelReader]:
        """Every failure becomes an UnavailableError. After one that would only repeat, no more is asked."""
        try:
            yield WheelReader(self._index.get, wheel, spend=self._before_request)
        except NoRangesError as error:
            self._refusal = str(error)
            raise
        except OSError as error:
            import requests

            failure = fetch_failure(error)
            if isinstance(error, requests.ConnectionError | requests.Timeout):
                self._refusal = str(failure)
            raise failure from error

    def _before_request(self, size: int) -> None:
        if self._refusal:
            raise UnavailableError(self._refusal)
        self._spend(size)

    def _spend(self, size: int) -> None:
        with self._lock:
            if self.downloaded + size > self.budget:
                raise UnavailableError(f"the limit of {self.budget / 1e6:.0f} MB of downloads is reached")
            self.downloaded += size
            self._on_bytes(size)
