"""What a replay can run: a release or a commit, perhaps with changes of the user's on top."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from diagtools.engines.engine import Engine
from diagtools.upstream.revisions.repository import Commit, Repository


@dataclass(frozen=True)
class Revision:
    """One state of a project's code."""

    project: Engine
    name: str  # for people: 0.11.0, 074475541, main, pr/12
    release: str  # itself or, for a commit, the release that lends it what only a build makes
    version: str  # for a commit, a dev version that sorts beside that release
    commit: Commit | None = None
    repository: Repository | None = None
    left_main_at: Commit | None = None  # the commit itself, if it is on the main branch
    changes: Mapping[str, str | None] = field(default_factory=dict)  # by path: a file in the store, or None if deleted

    @classmethod
    def of_release(cls, project: Engine, release: str) -> Revision:
        """Return a release."""
        return cls(project, release, release, release)

    @property
    def is_a_release(self) -> bool:
        """Whether it is released code, unchanged."""
        return self.commit is None and not self.changes

    @property
    def is_on_main(self) -> bool:
        """Whether it is a commit of the main branch, unchanged."""
        return self.commit is not None and self.commit == self.left_main_at and not self.changes


def package_folder(project: Engine) -> str:
    """Return the path of a project's package in its repository, such as `python/sglang/`."""
    return f"{project.source_folder}{project.name}/"


def paths_that_run(project: Engine) -> tuple[str, ...]:
    """Return the starts of the paths in a repository on which a run depends."""
    folder, _, file = project.requirements_file.rpartition("/")
    requirements = f"{folder}/" if folder and file.endswith(".txt") else project.requirements_file
    return (package_folder(project), requirements, "setup.py")
