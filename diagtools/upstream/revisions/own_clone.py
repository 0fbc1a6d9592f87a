"""The one clone of a project that `index` and `replay` keep in the cache.

A replay fetches the commits without their files, which is a small part of the whole, and then only the files that
it runs. The index reads every patch, so it fetches the rest.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from filelock import FileLock

from diagtools.engines.engine import Engine
from diagtools.upstream.revisions.git_folder import git
from diagtools.upstream.tracker.index_file import index_path
from diagtools.util.errors import InputError

_HISTORY = ("+HEAD:refs/heads/main", "+refs/tags/v*:refs/tags/v*")
_WITHOUT_FILES = "--filter=blob:none"
_FILES_AT_ONCE = 50_000  # as `git backfill`
# A stalled connection ends, and no clean-up goes on in the background.
_SETTINGS = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=120", "-c", "gc.autoDetach=false")


def clone_folder(project: Engine) -> Path:
    """Return where the clone of a project is kept."""
    return index_path(project).with_suffix(".git")


class OwnClone:
    """The clone of one project. It is made when it is first needed."""

    def __init__(self, project: Engine, *, progress: bool) -> None:
        self.folder = clone_folder(project)
        self._project, self._progress = project, progress
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not (self.folder / "HEAD").exists() or not self._setting("remote.origin.url"):
                self._set_up()
        except OSError as error:
            raise InputError(f"the cache has no room for a clone ({str(error.strerror).lower()})") from error

    def _set_up(self) -> None:
        with self._lock():
            git(self.folder, "init", "--quiet", "--bare", ".")
            git(self.folder, "symbolic-ref", "HEAD", "refs/heads/main")
            git(self.folder, "config", "remote.origin.url", f"https://github.com/{self._project.repository}.git")

    def update(self, *, with_files: bool = False) -> None:
        """Fetch the main branch and the tags."""
        if self._progress:
            what = "git history" if with_files else "commits"
            print(f"Fetching the {what} of {self._project.repository}", file=sys.stderr, flush=True)
        if with_files and self.is_partial():
            # First, since GitHub sends a new file as its difference from an old one.
            listed = git(self.folder, "rev-list", "--objects", "--missing=print", "--quiet", "--branches", "--tags")
            self._fetch_files([line[1:] for line in listed.splitlines() if line.startswith("?")])
        self._fetch("--no-filter" if with_files else _WITHOUT_FILES, *_HISTORY)

    def fetch(self, source: str, name: str) -> None:
        """Fetch a branch, a pull request or a commit, and keep it as the reference `name`."""
        self._fetch(_WITHOUT_FILES, f"+{source}:{name}")

    def fetch_pull_requests(self, numbers: Collection[int]) -> None:
        """Fetch the commits of those of these pull requests that have changed."""
        # One name that GitHub lacks would fail the whole fetch.
        there = git(self.folder, *_SETTINGS, "ls-remote", "origin", "refs/pull/*/head").splitlines()
        here = git(self.folder, "for-each-ref", "--format=%(objectname)\t%(refname)", "refs/pull").splitlines()
        wanted = {f"refs/pull/{number}/head" for number in numbers}
        if names := sorted(wanted.intersection(line.partition("\t")[2] for line in set(there) - set(here))):
            self._fetch(_WITHOUT_FILES, "--stdin", given="\n".join(f"+{name}:{name}" for name in names))

    def complete(self, blobs: Iterable[str]) -> None:
        """Fetch those of these files that the clone lacks, all in one request."""
        if (wanted := set(blobs)) and self.is_partial():
            listing = ("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
            self._fetch_files(sorted(wanted.difference(git(self.folder, *listing).split())))

    def is_partial(self) -> bool:
        """Say whether it may lack the files of some commits."""
        return self._setting("remote.origin.promisor") == "true"

    def _setting(self, name: str) -> str:
        return git(self.folder, "config", "--file=config", "--default=", name).strip()

    def _fetch_files(self, blobs: list[str]) -> None:
        for start in range(0, len(blobs), _FILES_AT_ONCE):
            self._fetch(_WITHOUT_FILES, "--stdin", given="\n".join(blobs[start : start + _FILES_AT_ONCE]))

    def _fetch(self, *arguments: str, given: str = "") -> None:
        # Files are asked for by name, so there is nothing to negotiate.
        is_for_files = bool(given) and not given.startswith("+refs/")
        settings = (*_SETTINGS, "-c", "fetch.negotiationAlgorithm=noop") if is_for_files else _SETTINGS
        command = (*settings, "fetch", "--no-tags", "--no-write-fetch-head", "origin", *arguments)
        is_long = _HISTORY[0] in arguments or given.count("\n") > 1000
        with self._lock():
            git(self.folder, *command, given=given, shown=self._progress and is_long and sys.stderr.isatty())

    def _lock(self) -> FileLock:
        return FileLock(Path(f"{self.folder}.lock"))
