"""Join commits, their cherry-picks and pull requests into changes, each with the first release that holds it."""

from __future__ import annotations

import re
import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

_OWN_NUMBER = re.compile(r"\(#(\d{1,9})\)$|^Merge pull request #(\d{1,9}) ")
_NUMBER = re.compile(r"#(\d{1,9})\b")
_PICKED_FROM = re.compile(r"cherry picked from commit ([0-9a-f]{40})")
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40})")
_SAYS_PICK = re.compile(r"cherry[- ]?pick|back[- ]?port", re.IGNORECASE)
_SAYS_REVERT = re.compile(r"\brevert", re.IGNORECASE)


class _Commit(NamedTuple):
    id: int
    sha: str
    time: int
    written: int
    subject: str
    body: str
    on_main: bool
    release: str | None


@dataclass
class _Change:
    number: int | None
    commit: int | None
    title: str
    time: int
    release: str | None = None
    is_reverted: bool = False


class _Changes:
    def __init__(self, not_merged: set[int]) -> None:
        self.all: list[_Change] = []
        self.by_number: dict[int, _Change] = {}
        self._not_merged = not_merged
        self._by_sha: dict[str, _Change] = {}
        self._by_subject: dict[tuple[str, int], _Change] = {}
        self._by_title: dict[str, _Change] = {}

    def add(self, commit: _Commit) -> None:
        originals = [] if commit.on_main else self._picked_by(commit)
        for original in originals:
            releases = [release for release in (original.release, commit.release) if release]
            original.release = min(releases, key=Version, default=None)
        if originals:
            return
        if commit.on_main:
            for reverted in self._reverted_by(commit):
                reverted.is_reverted = True
        own = _OWN_NUMBER.search(commit.subject)
        number = int(own[1] or own[2]) if own else None
        if number in self.by_number or number in self._not_merged:  # a fork counts its own pull requests
            number = None
        title = commit.subject[: own.start()].strip() if own and own[1] else commit.subject
        change = _Change(number, commit.id, title, commit.time, commit.release)
        self.all.append(change)
        self._by_sha[commit.sha] = self._by_subject[commit.subject, commit.written] = self._by_title[title] = change
        if number:
            self.by_number[number] = change

    def _picked_by(self, commit: _Commit) -> list[_Change]:
        """The changes that a commit on a release's branch repeats."""
        found = [self._by_sha.get(sha) for sha in _PICKED_FROM.findall(commit.body)]
        found.append(self._by_subject.get((commit.subject, commit.written)))
        says_pick = bool(_SAYS_PICK.search(commit.subject))
        if not _SAYS_REVERT.search(commit.subject):
            for change in self._numbered_in(commit.subject):
                if change.title in commit.subject:
                    return [change]  # any other number is a part of that title
            if says_pick:
                found += self._numbered_in(commit.subject)
        if says_pick:  # several in one are listed with their titles
            found += [change for change in self._numbered_in(commit.body) if change.title in commit.body]
        return [change for change in found if change]

    def _reverted_by(self, commit: _Commit) -> list[_Change]:
        found = [self._by_sha.get(sha) for sha in _REVERTS.findall(commit.body)]
        if quoted := re.match(r'Revert "(.+?)(?: \(#\d+\))?"(?: \(#\d+\))?$', commit.subject):
            found.append(self._by_title.get(quoted[1]))
        return [change for change in found if change]

    def _numbered_in(self, text: str) -> list[_Change]:
        return [self.by_number[number] for number in map(int, _NUMBER.findall(text)) if number in self.by_number]


def store_changes(index: sqlite3.Connection) -> None:
    """Write the table of changes anew."""
    # An open pull request may have been merged since GitHub was last asked.
    not_merged = index.execute("SELECT number FROM items WHERE NOT is_pull OR (merged IS NULL AND state = 'closed')")
    changes = _Changes({number for (number,) in not_merged})
    columns = ", ".join(_Commit._fields)
    for row in index.execute(f"SELECT {columns} FROM commits ORDER BY on_main DESC, time, id").fetchall():
        changes.add(_Commit(*row))
    picks = {change.commit for change in changes.all}
    repeats = index.execute("SELECT id, subject FROM commits").fetchall()
    picking = {int(own[1] or own[2]) for id_, text in repeats if id_ not in picks and (own := _OWN_NUMBER.search(text))}
    for number, title, merged in index.execute("SELECT number, title, merged FROM items WHERE merged").fetchall():
        if number in changes.by_number:
            changes.by_number[number].title = title
        elif number not in picking:  # the pull request of a cherry-pick is no second change
            changes.all.append(_Change(number, None, title, merged))
    index.execute("DELETE FROM changes")
    index.executemany(
        'INSERT INTO changes (number, "commit", title, time, release, is_reverted) VALUES (?, ?, ?, ?, ?, ?)',
        (tuple(vars(change).values()) for change in changes.all),
    )
    index.commit()
