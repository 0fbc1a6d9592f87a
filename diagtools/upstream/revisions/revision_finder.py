"""From the words of `--on` to a revision."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from diagtools.engines.engine import Engine, Server
from diagtools.engines.registry import ENGINES
from diagtools.engines.versions import SHORT_HASH, parse_version
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.environment.python_copy import nearest_on_the_index
from diagtools.upstream.revisions import pull_requests
from diagtools.upstream.revisions.git_folder import git
from diagtools.upstream.revisions.local_changes import uncommitted
from diagtools.upstream.revisions.own_clone import clone_folder
from diagtools.upstream.revisions.release_times import release_times
from diagtools.upstream.revisions.repository import Commit, Repository
from diagtools.upstream.revisions.revision import Revision, package_folder, paths_that_run
from diagtools.upstream.revisions.revision_copy import text_of
from diagtools.util.errors import InputError

_HASH = re.compile(r"[0-9a-f]{7,40}")
_NAME = re.compile(r"\w[\w./+@-]{0,200}(?:[~^]\d{0,6}){0,9}", re.ASCII)  # main, v1.0~2, e31946f86^
_PULL_REQUEST = re.compile(r"pr/(\d{1,9})")


class Finder:
    """Finds revisions in the user's git folders or, for a project of which there is none, in our own clone."""

    def __init__(self, git_folders: Sequence[Path], notes: list[str], *, progress: bool) -> None:
        self._notes, self._progress = notes, progress
        self._folders = {project_of(folder): folder for folder in git_folders}
        self._repositories: dict[Engine, Repository] = {}
        self._times: dict[Repository, dict[Version, int]] = {}

    @property
    def given(self) -> list[Engine]:
        """The projects of the user's git folders."""
        return list(self._folders)

    def repository(self, project: Engine) -> Repository:
        """Return the git folder of a project."""
        if project not in self._repositories:
            folder = self._folders.get(project)
            self._repositories[project] = Repository(project, folder, self._notes, progress=self._progress)
        return self._repositories[project]

    def repository_on_disk(self, project: Engine) -> Repository | None:
        """Return the git folder of a project if there is one already, so that no history is fetched."""
        if project in self._folders:
            return self.repository(project)
        has_a_clone = clone_folder(project).is_dir()
        return self.repository(project) if has_a_clone and self.repository(project).commit("refs/heads/main") else None

    def times(self, repository: Repository) -> dict[Version, int]:
        """Return the time of each release, oldest first."""
        if repository not in self._times:
            self._times[repository] = release_times(repository)
        return self._times[repository]

    def find(self, project: Engine, words: str) -> Revision:
        """Return a release, a commit, a branch, `pr/N` or a checkout. Raises InputError if there is no such thing."""
        words = words.strip()
        if release := release_named(project, words):
            return Revision.of_release(project, release)
        if folder := checkout_named(words):
            return self._checkout(project, folder)
        if not _NAME.fullmatch(words) or ".." in words:
            raise InputError(f"{words!r} is no release, commit, branch, pr/N or folder of a checkout")
        repository = self.repository(project)
        if pull := _PULL_REQUEST.fullmatch(words):
            return self.at(repository, pull_requests.find(repository, int(pull[1])).after, words)
        commit = self._commit(repository, words)
        return self.at(repository, commit, None if _HASH.match(words.lower()) else words)

    def at(self, repository: Repository, commit: Commit, name: str | None = None) -> Revision:
        """Return the revision of a commit. Raises UnavailableError if it has no place among the releases."""
        project, short = repository.project, commit.sha[:SHORT_HASH]
        left = repository.where_it_left_main(commit.sha)
        revision = Revision(project, name or short, "", "", commit, repository, left)
        if project.version_file:
            stated = text_of(revision, repository.files(commit.sha, [project.version_file]).get(project.version_file))
            version = parse_version((stated or "").strip())
            release = version and nearest_on_the_index(project.package, version.public)
            if not release:
                raise UnavailableError(f"{project.version_file} of {short} names no release")
            return dataclasses.replace(revision, release=release, version=f"{release}+g{short}")
        # The next release has the libraries that this commit was the first to use.
        times = self.times(repository)
        when = (left or commit).time
        earlier = [one for one in times if times[one] < when]
        newest = max(earlier, default=Version("0"))  # a fix for an old line can be released later
        if following := next((one for one in times if one > newest), None):
            return dataclasses.replace(revision, release=str(following), version=f"{following}.dev0+g{short}")
        return dataclasses.replace(revision, release=str(newest), version=f"{newest}+g{short}")

    def _commit(self, repository: Repository, words: str) -> Commit:
        name, steps = re.split(r"(?=[~^]|$)", words, maxsplit=1)
        is_hash = bool(_HASH.fullmatch(name.lower()))
        if not (is_hash and repository.commit(name)):
            repository.refresh()
        if name == "main" and repository.main:
            name = repository.main
        elif repository.clone and not (repository.commit(name) and (is_hash or name.startswith("v"))):
            source = pull_requests.whole_hash(repository, name.lower()) if is_hash else f"refs/heads/{name}"
            with contextlib.suppress(InputError):  # then an earlier copy serves, or it is unknown
                repository.clone.fetch(source, f"refs/remotes/fetched/{name}")
        for prefix in ("", "refs/remotes/fetched/", "refs/remotes/upstream/", "refs/remotes/origin/"):
            if commit := repository.commit(f"{prefix}{name}{steps}"):
                return commit
        where = repository.project.repository if repository.clone else "the git folder"
        raise InputError(f"{where} has no commit or branch {words!r}")

    def _checkout(self, project: Engine, folder: Path) -> Revision:
        if project_of(folder) != project:
            raise InputError(f"{folder} is not a checkout of {project.title}")
        if not (folder / package_folder(project)).is_dir():
            raise InputError(f"{folder} is not the top of a checkout; a bare folder goes with `--git`")
        repository = Repository(project, folder, self._notes, progress=self._progress)
        head = repository.commit("HEAD")
        assert head
        changes = uncommitted(project, folder, repository.files(head.sha, paths_that_run(project)))
        name = f"{head.sha[:SHORT_HASH]} + uncommitted" if changes else None
        return dataclasses.replace(self.at(repository, head, name), changes=changes)


def release_named(project: Engine, words: str) -> str | None:
    """Return the release that `0.26.0`, `v0.26.0` or `vllm==0.26.0` names. A hash can be all digits, but has no dot."""
    number = words.removeprefix(f"{project.package}==")
    version = parse_version(number) if "." in number else None
    if version is None:
        return None
    if version.local or version.is_devrelease:
        raise InputError(f"{words} is a dev build; name its commit")
    if isinstance(project, Server) and version < Version(project.oldest_replayed):
        raise InputError(f"{project.title} is replayed from {project.oldest_replayed} on")
    return version.public


def checkout_named(words: str) -> Path | None:
    """Return the folder that the words name. A plain word, such as `main`, is a folder only if a project is in it."""
    folder = Path(os.path.expanduser(words))  # noqa: PTH111 (it never raises)
    if words.startswith(("/", ".", "~")):
        return folder
    with contextlib.suppress(OSError):
        if any((folder / package_folder(project) / "__init__.py").is_file() for project in ENGINES):
            return folder
    return None


def project_of(folder: Path) -> Engine:
    """Return the project of which a folder is a clone. Raises InputError if it is none."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    marks = {f"{package_folder(project)}__init__.py": project for project in ENGINES}
    for branch in ("HEAD", "main"):  # a bare folder's HEAD may name no branch
        try:
            found = git(folder, "ls-tree", "--full-tree", "--name-only", branch, "--", *marks).split()
        except InputError as error:
            cause = str(error)
        else:
            if found:
                return marks[found[0]]
            cause = "it has none of their packages"
    raise InputError(f"{folder} is not a git folder of vLLM, SGLang or FlashInfer ({cause})")
