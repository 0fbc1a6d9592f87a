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


class ReadableReleases:
    """The readable releases of one project.

    A release that cannot be read is removed from `versions`, and the reason is added to `problems`.
    """

    def __init__(self, sources: Sources, project: str) -> None:
        self.sources, self.project = sources, project
        self.versions, problem = sources.versions(project)
        self.problems = [problem] if problem else []
        self._lock = threading.Lock()

    def ask(self, question: Callable[[Release], T], versions: Iterable[Version]) -> dict[Version, T]:
        """Call `question` on each of these releases, and return the answers of those that could be read."""

        def answer(version: Version) -> None:
            try:
                answers[version] = question(self.sources.release(self.project, version))
            except UnavailableError as error:
                with self._lock:
                    self.problems.append(str(error))
                    self.versions = [other for other in self.versions if other != version]

        answers: dict[Version, T] = {}
        asked = list(dict.fromkeys(versions))
        self.sources.map(answer, asked)
        return {version: answers[version] for version in asked if version in answers}

    def between(self, low: Version | None, high: Version | None) -> list[Version]:
        """Return the versions strictly between `low` and `high`. None means no limit on that side."""
        return [one for one in self.versions if (low is None or low < one) and (high is None or one < high)]

    def module(self, version: Version, path: str) -> Module | None:
        """Return a parsed file of a release, or None if it has no such file or cannot be read."""
        answers = self.ask(lambda release: Module(release.read(path)) if release.member(path) else None, [version])
        return answers.get(version)
