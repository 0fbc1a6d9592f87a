"""The package index as one search uses it: from several threads, within a budget, and never for a whole wheel."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import requests
from packaging.version import Version

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.package_index import Index, Wheel
from diagtools.upstream.pip_config import read_pip_config
from diagtools.upstream.wheel_member import Member
from diagtools.upstream.wheel_reader import NoRangesError, WheelReader
from diagtools.util.web import describe_failure

_LARGEST_FILE = 8 << 20


class _Listing(NamedTuple):
    wheels: dict[Version, Wheel]
    problem: str | None


class BudgetedIndex:
    """The index, safe for several threads. `spend` is told of bytes before they are asked for, and may refuse."""

    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend, self._config = spend, read_pip_config()
        self._own, self._lock = threading.local(), threading.Lock()
        self._listings: dict[str, _Listing] = {}
        self._refusal: str | None = None  # one that every further request would meet too

    @property
    def _index(self) -> Index:
        # Neither a session nor its TLS context is made to be shared between threads.
        if not hasattr(self._own, "index"):
            self._own.index = Index(self._config)
        index: Index = self._own.index
        return index

    def listing(self, project: str) -> _Listing:
        """Return the project's wheels by version. The index is asked once."""
        with self._lock:
            if project not in self._listings:
                before = self._index.page_bytes
                self._listings[project] = _Listing(*self._index.wheels(project))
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
            yield WheelReader(self._index, wheel, spend=self._before_request)
        except NoRangesError as error:
            self._refusal = str(error)
            raise
        except OSError as error:
            cause = f"fetching it failed ({describe_failure(error)})"
            if isinstance(error, requests.ConnectionError | requests.Timeout):
                self._refusal = cause
            raise UnavailableError(cause) from error

    def _before_request(self, size: int) -> None:
        if self._refusal:
            raise UnavailableError(self._refusal)
        self._spend(size)
