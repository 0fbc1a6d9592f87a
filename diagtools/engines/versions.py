"""Version numbers, and how little a dev build's says."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Literal

from packaging.version import InvalidVersion, Version

VersionStatus = Literal["affected", "fixed", "not-affected", "unknown"]
# A dev build is numbered after the last tag on its branch, and has been seen two minor releases behind.
_DEV_LAG = 2
SHORT_HASH = 9  # the digits by which a commit is shown, as in a dev build's version


@functools.lru_cache(1024)
def parse_version(printed: str | None) -> Version | None:
    """Return the version that the text names, or None if it names none."""
    try:
        return Version(printed or "")
    except (InvalidVersion, ValueError):
        return None


@functools.lru_cache(1024)
def release_of(printed: str | None) -> Version | None:
    """Return the release that a version names; None for a dev build, a candidate or a build from a commit."""
    version = parse_version(printed)
    if version is None or version.is_prerelease or re.search(r"(^|\.)g(it)?\.?[0-9a-f]{7}", version.local or ""):
        return None
    return Version(version.public)


@dataclass(frozen=True)
class Affected:
    """The releases of one package that have a failure: from `first` up to, and without, `fixed`."""

    package: str
    first: str  # "0" if it is not known
    fixed: str

    @property
    def in_words(self) -> str:
        """The range, as in "from 0.11.0, fixed in 0.11.1"."""
        start = "an unknown release" if self.first == "0" else self.first
        return f"from {start}, fixed in {self.fixed}"

    def status(self, printed: str | None) -> VersionStatus:
        """Say where a version lies against this range. For a dev build that is unknown."""
        release = release_of(printed)
        if release is None:
            return "unknown"
        if release >= Version(self.fixed):
            return "fixed"
        return "affected" if release >= Version(self.first) else "not-affected"

    def may_include(self, printed: str | None) -> bool:
        """Say whether a version is an affected release, or a dev build that is numbered close to one."""
        version = parse_version(printed)
        if version is None or release_of(printed):
            return self.status(printed) == "affected"
        first = Version(self.first)
        earliest = (first.major, first.minor - _DEV_LAG)
        return earliest <= (version.major, version.minor) and version < Version(self.fixed)


def combined_status(statuses: list[VersionStatus]) -> VersionStatus:
    """Return the status of a failure that needs every one of its packages to be affected."""
    order: tuple[VersionStatus, ...] = ("fixed", "not-affected", "unknown")
    return next((status for status in order if status in statuses), "affected")
