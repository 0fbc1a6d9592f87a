"""Join commits, their cherry-picks and pull requests into changes, each with the first release that holds it."""

from __future__ import annotations

import re
import sqlite3
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.version import Version

_OWN_NUMBER = re.compile(r"\(#(\d{1,9})\)$|^Merge pull request #(\d{1,9}) ")
_NUMBER = re.compile(r"#(\d{1,9})\b")
_PICKED_FROM = re.compile(r"cherry picked from commit ([0-9a-f]{40})")
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40})")
_SAYS_PICK = re.compile(r"cherry[- ]?pick|back[- ]?port", re.IGNORECASE)
_SAYS_REVERT = re.compile(r"\brevert", re.IGNORECASE)
_IS_A_REVERT = re.compile(r"(?:\[[^\]]*\] ?)*\W?revert", re.IGNORECASE)  # revert(moe): #1 and #2
_QUOTED_TITLE = re.compile(r'Revert "(.+?)(?:(?: \(#\d+\))?"|(?P<is_cut>…))(?: \(#\d+\))*$')


def own_number(subject: str) -> int | None:
    """Return the number of the pull request that a commit's subject says it is."""
    own = _OWN_NUMBER.search(subject)
    return int(own[1] or own[2]) if own else None


def title_of(subject: str) -> str:
    """Return a commit's subject without the number at its end."""
    own = _OWN_NUMBER.search(subject)
    return subject[: own.start()].strip() if own and own[1] else subject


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
    is_on_main: bool = True
    undoes: list[_Change] = field(default_factory=list)
    is_reverted: bool = False


class _Changes:
    def __init__(self, not_merged: set[int]) -> None:
        self.all: list[_Change] = []
        self.by_number: dict[int, _Change] = {}
        self._not_merged = not_merged
        self._reverts: list[tuple[_Commit, _Change]] = []  # a revert may be picked, and so have several commits
        self._by_sha: dict[str, list[_Change]] = {}  # a cherry-pick may stand for several
        self._by_subject: dict[tuple[str, int], _Change] = {}
        self._by_title: dict[str, _Change] = {}

    def add(self, commit: _Commit) -> None:
        originals = [] if commit.on_main else self._picked_by(commit)
        for original in originals:
            releases = [release for release in (original.release, commit.release) if release]
            original.release = min(releases, key=Version, default=None)
        if originals:
            self._by_sha[commit.sha] = originals
            self._reverts += [(commit, original) for original in originals if original.undoes]
            return
        number = own_number(commit.subject)
        if number in self.by_number or number in self._not_merged:  # a fork counts its own pull requests
            number = None
        title = title_of(commit.subject)
        change = _Change(
            number, commit.id, title, commit.time, commit.release, commit.on_main, self._reverted_by(commit)
        )
        self.all.append(change)
        self._by_sha[commit.sha] = [change]
        self._by_subject[commit.subject, commit.written] = self._by_title[title] = change
        if number:
            self.by_number[number] = change
        if change.undoes:
            self._reverts.append((commit, change))

    def apply_reverts(self, branched: dict[Version, int]) -> None:
        """Take each reverted change out of the releases that lack it. `branched` is when each left the main branch."""
        taken_back = {(one.commit, commit.release) for commit, revert in self._reverts for one in revert.undoes}
        for commit, revert in sorted(self._reverts, key=lambda pair: _order(pair[0].release)):
            if not commit.on_main and (revert.commit, commit.release) in taken_back:
                continue
            for change in revert.undoes:
                was_released_before = _order(change.release) < _order(commit.release)
                if was_released_before:
                    change.is_reverted = True
                elif commit.on_main or not change.is_on_main:
                    change.is_reverted, change.release = True, None
                else:  # the main branch keeps it, so the next release's branch has it
                    without = _order(commit.release)
                    since = max(change.time, branched.get(without, 0) + 1)
                    later = [tag for tag, time in branched.items() if tag > without and time >= since]
                    change.release = str(min(later)) if later else None

    def _picked_by(self, commit: _Commit) -> list[_Change]:
        """The changes that a commit on a release's branch repeats."""
        found = self._with_sha(_PICKED_FROM.findall(commit.body))
        if same := self._by_subject.get((commit.subject, commit.written)):
            found.append(same)
        for change in self._numbered_in(commit.subject):
            if change.title in commit.subject and not _SAYS_REVERT.search(commit.subject.replace(change.title, "")):
                return [change]  # any other number is a part of that title
        if _SAYS_PICK.search(commit.subject):
            if not _SAYS_REVERT.search(commit.subject):
                found += self._numbered_in(commit.subject)
            # Several in one are listed with their titles.
            found += [change for change in self._numbered_in(commit.body) if change.title in commit.body]
        return found

    def _reverted_by(self, commit: _Commit) -> list[_Change]:
        """The changes that a commit undoes: by git's own line, or else by the title or the numbers in its subject."""
        if found := self._with_sha(_REVERTS.findall(commit.body)):
            return found
        quoted = _QUOTED_TITLE.search(commit.subject)
        if quoted and quoted[1] in self._by_title:
            return [self._by_title[quoted[1]]]
        if quoted and quoted["is_cut"]:  # GitHub cuts a long subject
            return [change for title, change in self._by_title.items() if title.startswith(quoted[1])][-1:]
        return self._numbered_in(commit.subject) if _IS_A_REVERT.match(commit.subject) else []

    def _with_sha(self, shas: list[str]) -> list[_Change]:
        return [change for sha in shas for change in self._by_sha.get(sha, ())]

    def _numbered_in(self, text: str) -> list[_Change]:
        return [self.by_number[number] for number in map(int, _NUMBER.findall(text)) if number in self.by_number]


def _order(release: str | None) -> Version:
    """What is in no release yet comes after all of them."""
    return Version(release or "999!0")


def store_changes(index: sqlite3.Connection) -> None:
    """Write the table of changes anew."""
    # An open pull request may have been merged since GitHub was last asked.
    not_merged = index.execute("SELECT number FROM items WHERE NOT is_pull OR (merged IS NULL AND state = 'closed')")
    changes = _Changes({number for (number,) in not_merged})
    columns = ", ".join(_Commit._fields)
    query = f"SELECT {columns} FROM commits WHERE on_main OR release NOT NULL ORDER BY on_main DESC, time, id"
    for row in index.execute(query).fetchall():
        changes.add(_Commit(*row))
    tags = {Version(name): time for name, time in index.execute("SELECT version, time FROM tags")}
    changes.apply_reverts({tag: time for tag, time in tags.items() if not tag.is_prerelease})
    picks = {change.commit for change in changes.all}
    repeats = index.execute("SELECT id, subject FROM commits").fetchall()
    picking = {own_number(text) for id_, text in repeats if id_ not in picks}
    for number, title, merged in index.execute("SELECT number, title, merged FROM items WHERE merged").fetchall():
        if number in changes.by_number:
            changes.by_number[number].title = title
        elif number not in picking:  # the pull request of a cherry-pick is no second change
            changes.all.append(_Change(number, None, title, merged))
    index.execute("DELETE FROM changes")
    index.executemany(
        'INSERT INTO changes (number, "commit", title, time, release, is_reverted) VALUES (?, ?, ?, ?, ?, ?)',
        ((one.number, one.commit, one.title, one.time, one.release, one.is_reverted) for one in changes.all),
    )
    index.commit()
