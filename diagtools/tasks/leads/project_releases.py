"""One project's releases, as far as they can be read."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from packaging.version import Version

from diagtools.tasks.leads.functions import Module
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.release_files import Release, Sources

T = TypeVar("T")


class Shelf:
    """The readable releases of one project.

    A release that cannot be read is removed from `versions`, and the reason is added to `problems`.
    """

    def __init__(self, sources: Sources, project: str) -> None:
        self.sources, self.project = sources, project
        self.versions, problem = sources.versions(project)
        self.problems = [problem] if problem else []
        self._modules: dict[str, Module] = {}
        self._lock = threading.Lock()

    def release(self, version: Version) -> Release:
        """Return the project's release with this version."""
        return self.sources.release(self.project, version)

    def ask(self, question: Callable[[Release], T], versions: Iterable[Version]) -> dict[Version, T]:
        """Call `question` on each of these releases, and return the answers of those that could be read."""

        def answer(version: Version) -> list[tuple[Version, T]]:
            try:
                return [(version, question(self.release(version)))]
            except UnavailableError as error:
                with self._lock:
                    self.problems.append(str(error))
                    self.versions = [other for other in self.versions if other != version]
                return []

        return dict(pair for pairs in self.sources.map(answer, dict.fromkeys(versions)) for pair in pairs)

    def between(self, low: Version | None, high: Version | None) -> list[Version]:
        """Return the versions strictly between `low` and `high`. None means no limit on that side."""
        return [one for one in self.versions if (low is None or low < one) and (high is None or one < high)]

    def module(self, release: Release, path: str) -> Module | None:
        """Return a file of the release as a parsed module, or None if the release has no such file."""
        if (member := release.member(path)) is None:
            return None
        if member.key not in self._modules:
            self._modules.setdefault(member.key, Module(release.read(path)))
        return self._modules[member.key]
