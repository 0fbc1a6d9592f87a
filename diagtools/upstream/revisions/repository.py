"""A project's history and files, read from the user's git folder or from our own clone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from diagtools.engines.engine import Engine
from diagtools.engines.versions import SHORT_HASH
from diagtools.upstream.environment.file_store import FileStore
from diagtools.upstream.environment.python_copy import LARGEST_FILE
from diagtools.upstream.revisions.git_folder import PLAIN_DIFF, git, git_bytes
from diagtools.upstream.revisions.main_branch import main_branch
from diagtools.upstream.revisions.own_clone import OwnClone
from diagtools.upstream.tracker.changes import own_number, title_of
from diagtools.util.errors import InputError

_LOG = ("log", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H%n%ct%n%s")
_MOST_BYTES = 500_000_000  # of one revision; a real one has 40 MB
_NO_FILE = "0" * 40


class Commit(NamedTuple):
    """One commit."""

    sha: str
    time: int
    subject: str

    @property
    def number(self) -> int | None:
        """Its pull request, if its subject names one."""
        return own_number(self.subject)

    @property
    def title(self) -> str:
        """Its subject, without the number at its end."""
        return title_of(self.subject)


class Repository:
    """A git folder. The user's is only read. Ours is brought up to date once, when its main branch is first needed."""

    def __init__(self, project: Engine, folder: Path | None, notes: list[str], *, progress: bool) -> None:
        self.project, self._notes = project, notes
        self.clone = None if folder else OwnClone(project, progress=progress)
        self.folder = self.clone.folder if self.clone else Path(folder or "")
        self._was_asked, self._failure = False, ""

    def refresh(self) -> None:
        """Fetch what is new. Without a network, an earlier copy serves."""
        if self.clone and not self._was_asked:
            self._was_asked = True
            try:
                self.clone.update()
            except InputError as error:
                if self.commit("refs/heads/main"):
                    self._notes.append(f"The main branch may be out of date: {error}.")
                else:
                    self._failure = f"{self.project.repository} cannot be fetched ({error})"
            for known in ("main", "main_line"):
                vars(self).pop(known, None)
        if self._failure:
            raise InputError(self._failure)

    @cached_property
    def main(self) -> str | None:
        """The newest commit of the main branch as it is now on disk, or None if the folder has no such branch."""
        if self.clone and not self.commit("refs/heads/main"):
            self.refresh()
        branch = main_branch(self.folder, self.project)
        own = self.commit("refs/heads/main")
        # The folder's own `main` counts if it is only ahead.
        if own and branch.name != "HEAD" and self.holds(own.sha, branch.sha):
            return own.sha
        return None if branch.name == "HEAD" else branch.sha

    @cached_property
    def main_line(self) -> list[Commit]:
        """The commits that were the main branch's newest at some time, oldest first."""
        if self.main is None:
            raise InputError(f"the git folder of {self.project.title} has no branch `main`")
        return self.line_to(self.main)

    def line_to(self, sha: str) -> list[Commit]:
        """Return a commit's first parents and itself, oldest first."""
        return self._log("--first-parent", "--reverse", sha)

    def commit(self, name: str) -> Commit | None:
        """Return the commit that a hash, a branch or a tag names in this folder."""
        with contextlib.suppress(InputError):
            return self._log("-1", "--end-of-options", f"{name}^{{commit}}")[0]
        return None

    def holds(self, newer: str, older: str) -> bool:
        """Say whether a commit is, or builds on, another."""
        return newer == older or not git(self.folder, "rev-list", "-1", older, "--not", newer, "--")

    def where_it_left_main(self, sha: str) -> Commit | None:
        """Return the newest commit of the main branch that this one holds, which may be itself."""
        return self.merge_base(sha, self.main) if self.main else None

    def merge_base(self, one: str, other: str) -> Commit | None:
        """Return the newest commit that both hold, if there is one."""
        with contextlib.suppress(InputError):
            return self.commit(git(self.folder, "merge-base", one, other).strip())
        return None

    def is_the_projects_own(self, sha: str) -> bool:
        """Say whether the main branch or a release holds a commit. GitHub also serves those of any fork."""
        is_on_main = self.main is not None and self.holds(self.main, sha)
        return is_on_main or bool(git(self.folder, "for-each-ref", "--count=1", f"--contains={sha}", "refs/tags/v*"))

    def reverts_of(self, commit: Commit, newest: str) -> list[Commit]:
        """Return the later commits of a branch that say that they take this one back."""
        names = [commit.sha[:SHORT_HASH], commit.title, *([f"#{commit.number}"] if commit.number else [])]
        search = ("--first-parent", "--fixed-strings", *(f"--grep={name}" for name in names))
        return [one for one in self._log(*search, f"{commit.sha}..{newest}") if "revert" in one.subject.lower()]

    def tag_times(self) -> dict[str, int]:
        """Return the time of each tag's commit, by its version."""
        layout = "--format=%(refname:strip=2) %(committerdate:unix) %(*committerdate:unix)"
        rows = (line.split() for line in git(self.folder, "for-each-ref", layout, "refs/tags/v*").splitlines())
        return {row[0][1:]: int(row[1]) for row in rows if len(row) > 1}

    def files(self, sha: str, paths: Sequence[str]) -> dict[str, str]:
        """Return the name of the content of each plain file under these paths. Links are left out."""
        listed = git(self.folder, "ls-tree", "-r", "-z", "--full-tree", sha, "--", *paths).split("\0")
        entries = (entry.partition("\t") for entry in listed if entry.startswith("100"))
        return {path: about.split()[2] for about, _, path in entries}

    def store(self, blobs: Iterable[str]) -> set[str]:
        """Put files into the store. Return those that are too large for it, or that the folder lacks."""
        store = FileStore()
        lacking = {blob for blob in set(blobs) if store.read(blob) is None}
        if not lacking:
            return lacking
        self._complete(lacking)
        listed = git(self.folder, "cat-file", "--batch-check", given="\n".join(lacking))
        rows = [row for row in map(str.split, listed.splitlines()) if row[1] == "blob"]
        sizes = {blob: int(size) for blob, _, size in rows if int(size) <= LARGEST_FILE}
        if sum(sizes.values()) > _MOST_BYTES:
            raise InputError(f"a revision may have {_MOST_BYTES // 10**6} MB of files at most")
        contents = git_bytes(self.folder, "cat-file", "--batch=", given="\n".join(sizes).encode())
        start = 1
        for size in sizes.values():  # each is between two line ends
            lacking.discard(store.put(contents[start : start + size]))
            start += size + 2
        return lacking

    def changed_paths(self, pairs: Sequence[tuple[str, str]], paths: Sequence[str] = ()) -> list[dict[str, list[str]]]:
        """For each old and new commit, return the paths that differ, with their two contents. No file is read."""
        options = ("--stdin", "--always", "-r", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules")
        given = "".join(f"{new} {old}\n" for old, new in pairs)
        words = iter(git(self.folder, "diff-tree", *options, "--", *_from_the_top(paths), given=given).split("\0"))
        found: list[dict[str, list[str]]] = []
        for word in words:
            if word.startswith(":"):
                found[-1][next(words)] = [blob for blob in word.split()[2:4] if blob != _NO_FILE]
            elif word:
                found.append({})
        return found

    def diffs(self, pairs: Sequence[tuple[str, str]], paths: Sequence[str] = (), context: int = 3) -> list[str]:
        """For each old and new commit, return the diff."""
        if self.clone:
            changes = self.changed_paths(pairs, paths)
            self._complete(blob for change in changes for blobs in change.values() for blob in blobs)
        options = ("--stdin", "--always", "--format=%x00", "--patch", f"--unified={context}", "--no-renames")
        given = "".join(f"{new} {old}\n" for old, new in pairs)
        printed = git(self.folder, "diff-tree", *options, *PLAIN_DIFF, "--", *_from_the_top(paths), given=given)
        return [diff.lstrip("\n") for diff in f"\n{printed}".split("\n\0")[1:]]

    def complete_history(self, path: str, commits: Sequence[str]) -> None:
        """Make sure that the folder has each state of a file up to these commits, as blame needs."""
        if self.clone and self.clone.is_partial():
            options = ("--format=", "--raw", "--no-abbrev", "--no-renames", "--full-history", "-m")
            listed = git(self.folder, "log", *options, *commits, "--", *_from_the_top([path]))
            self._complete(blob for line in listed.splitlines() for blob in line.split()[2:4] if blob != _NO_FILE)

    def _complete(self, blobs: Iterable[str]) -> None:
        if self.clone:
            self.clone.complete(blobs)

    def _log(self, *arguments: str) -> list[Commit]:
        commits = []
        for record in filter(None, git(self.folder, *_LOG, *arguments, "--").split("\0")):
            sha, time, subject = record.split("\n", 2)
            commits.append(Commit(sha, int(time), subject))
        return commits


def _from_the_top(paths: Sequence[str]) -> list[str]:
    return [f":(top,literal){path}" for path in paths]
