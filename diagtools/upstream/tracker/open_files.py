"""Put into the index what only git knows of the open pull requests and the main branch: files, and their owners."""

from __future__ import annotations

import contextlib
import re
import sqlite3
from pathlib import Path

from diagtools.upstream.revisions.git_folder import git
from diagtools.upstream.revisions.own_clone import OwnClone
from diagtools.upstream.revisions.pull_requests import HEADS
from diagtools.upstream.tracker.index_file import remember
from diagtools.util.errors import InputError

_OWNERS_FILES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # in the order in which GitHub looks
_MOST_FILES = 200  # a pull request with more is a rebase gone wrong, or about everything


def owners_file(folder: Path, commit: str) -> str:
    """Return the CODEOWNERS of a commit, or "" if it has none."""
    for path in _OWNERS_FILES:
        with contextlib.suppress(InputError):
            return git(folder, "cat-file", "blob", f"{commit}:{path}")
    return ""


def store_owners(index: sqlite3.Connection, folder: Path, main: str) -> None:
    """Keep the main branch's CODEOWNERS."""
    remember(index, "codeowners", owners_file(folder, main))
    index.commit()


def store_open_files(index: sqlite3.Connection, folder: Path, main: str, ours: OwnClone | None) -> None:
    """Keep the files that each open pull request changes. Only our own clone fetches their commits."""
    stored = dict(index.execute("SELECT number, head FROM open_pulls").fetchall())
    if ours and stored:
        ours.fetch_pull_requests(stored)
    heads = {number: head for number, head in _heads(folder).items() if stored.get(number, head) != head}
    if not heads:
        return
    given = "\n".join([*heads.values(), f"^{main}"])
    options = ("--stdin", "--format=%x00%H %P", "--name-only", "--no-renames", "--no-show-signature")
    commits = {}
    for record in git(folder, "log", *options, given=given).split("\0")[1:]:
        line, *files = record.split("\n")
        sha, *parents = line.split()
        commits[sha] = parents, set(filter(None, files))
    rows = ((head, "\n".join(_files_of(head, commits)), number) for number, head in heads.items())
    index.executemany("UPDATE open_pulls SET head = ?, files = ? WHERE number = ?", rows)
    index.commit()


def _heads(folder: Path) -> dict[int, str]:
    listed = git(folder, "for-each-ref", "--format=%(objectname) %(refname)", *(name.format("*") for name in HEADS))
    return {int(number): sha for sha, number in re.findall(r"(?m)^(\w+) \S+/(\d{1,9})(?:/head)?$", listed)}


def _files_of(head: str, commits: dict[str, tuple[list[str], set[str]]]) -> list[str]:
    """`commits` has the parents and the files of those that are not on the main branch."""
    files: set[str] = set()
    waiting, seen = [head], set()
    while waiting and len(files) <= _MOST_FILES:
        sha = waiting.pop()
        if sha in commits and sha not in seen:
            seen.add(sha)
            waiting += commits[sha][0]
            files |= commits[sha][1]
    return sorted(files) if len(files) <= _MOST_FILES else []
