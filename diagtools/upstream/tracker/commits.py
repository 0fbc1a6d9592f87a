"""Put a clone's commits into the index, each with the first release that holds it."""

from __future__ import annotations

import re
import sqlite3
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from diagtools.engines.engine import Engine
from diagtools.engines.versions import parse_version
from diagtools.upstream.revisions.git_folder import git
from diagtools.upstream.revisions.main_branch import MainBranch
from diagtools.util.errors import InputError

_LONGEST_BODY = 8000
_TRAILER = re.compile(r"^[\w-]+-by: .*$", re.MULTILINE | re.IGNORECASE)  # these name people


class _Commit(NamedTuple):
    parents: list[str]
    time: int
    written: int  # a cherry-pick keeps this
    subject: str
    body: str


def check_clone(folder: Path, engine: Engine, main: MainBranch) -> None:
    """Raise InputError unless a folder has the whole history of this project, with its releases."""
    if git(folder, "rev-parse", "--is-shallow-repository").strip() == "true":
        raise InputError(f"{folder} is a shallow clone; run `git fetch --unshallow --tags` there")
    if not _tags(folder):
        raise InputError(f"{folder} has no tag of a release; run `git fetch --tags` there")
    newest_files = git(folder, "ls-tree", "-r", "--full-tree", "--name-only", main.sha).splitlines()
    if not {f"{engine.name}/__init__.py", f"python/{engine.name}/__init__.py"} & set(newest_files):
        raise InputError(f"{folder} is not a clone of {engine.repository}")


def store_commits(index: sqlite3.Connection, folder: Path, main: MainBranch) -> None:
    """Add the commits of the main branch and of the releases, without their patches."""
    tags = _tags(folder)
    commits = _commits(folder, [main.sha, *tags.values()])
    releases: dict[str, str] = {}
    for version in sorted(version for version in tags if not version.is_prerelease):
        _mark_ancestors(commits, tags[version], releases, str(version))
    on_main: dict[str, str] = {}
    _mark_ancestors(commits, main.sha, on_main, main.name)
    oldest_first = sorted(commits.items(), key=lambda pair: pair[1].time)
    # An older clone must not take away what a newer one, or a colleague's index, has shown.
    index.executemany(
        "INSERT INTO commits (sha, time, written, subject, body, on_main, release) VALUES (?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (sha) DO UPDATE SET on_main = on_main OR excluded.on_main, "
        "release = coalesce(excluded.release, release)",
        ((sha, *commit[1:], sha in on_main, releases.get(sha)) for sha, commit in oldest_first),
    )
    if main.is_the_projects_own:  # an earlier update may have read a fork's main branch
        elsewhere = git(folder, "rev-list", "--branches", "--remotes", "--not", main.sha, "--").split()
        index.executemany("UPDATE commits SET on_main = 0 WHERE sha = ?", ((sha,) for sha in elsewhere))
    times = ((str(version), _branched_at(commits, sha, on_main)) for version, sha in tags.items())
    index.executemany("INSERT OR REPLACE INTO tags VALUES (?, ?)", times)
    index.commit()


def _tags(folder: Path) -> dict[Version, str]:
    tags = {}
    layout = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    for line in git(folder, "for-each-ref", layout, "refs/tags/v*").splitlines():
        name, *objects = line.split()
        if (version := parse_version(name)) and not version.local:
            tags[version] = objects[-1]  # an annotated tag has its commit last
    return tags


def _commits(folder: Path, ends: list[str]) -> dict[str, _Commit]:
    layout = "--format=%H%n%P%n%ct%n%at%n%s%n%b"
    printed = git(
        folder, "log", "-z", "--no-show-signature", "--encoding=UTF-8", layout, "--stdin", given="\n".join(ends)
    )
    commits = {}
    for record in printed.rstrip("\0").split("\0"):
        sha, parents, time, written, subject, body = record.split("\n", 5)
        body = _TRAILER.sub("", body).strip()[:_LONGEST_BODY]
        commits[sha] = _Commit(parents.split(), int(time), int(written), subject, body)
    return commits


def _mark_ancestors(commits: dict[str, _Commit], end: str, marks: dict[str, str], mark: str) -> None:
    """Mark a commit and all that it builds on, but for those that have a mark already."""
    waiting = [end]
    while waiting:
        sha = waiting.pop()
        if sha not in marks:
            marks[sha] = mark
            waiting += commits[sha].parents


def _branched_at(commits: dict[str, _Commit], sha: str, on_main: dict[str, str]) -> int:
    """The time of the last commit of the main branch that a tag holds. What came later may be missing from it."""
    while sha not in on_main and commits[sha].parents:
        sha = commits[sha].parents[0]
    return commits[sha].time
