"""Every question that a search asks of an index. A report's text enters them only as a bound value."""

from __future__ import annotations

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from packaging.version import Version

from diagtools.engines.engine import Engine
from diagtools.engines.versions import parse_version
from diagtools.upstream.tracker.index_file import recall

Part = Literal["subject", "description", "patch", "issue title", "issue", "open title", "open"]
# The table of each part, and its columns.
_PARTS: dict[Part, tuple[str, str]] = {
    "subject": ("commit_words", "subject"),
    "description": ("pull_words", "title body"),
    "patch": ("commit_words", "files patch"),
    "issue title": ("issue_words", "title"),
    "issue": ("issue_words", "title body"),
    "open title": ("open_words", "title"),
    "open": ("open_words", "title body"),
}
_ALWAYS_RARE, _COMMON = 100, 0.15  # rows, and the share of a table
_FEW_ROWS = 200
_TOUCHES = 'SELECT id, time, functions, removed, added, file, on_main FROM touches JOIN commits ON id = "commit"'


class Merged(NamedTuple):
    """A merged pull request, or a commit that has none."""

    number: int | None
    commit: int | None
    title: str
    time: int
    release: str | None
    is_reverted: bool
    opened: int  # the time of the merge, if the pull request is not known


class Issue(NamedTuple):
    """An issue, without its text."""

    number: int
    title: str
    state: str
    created: int


class OpenPull(NamedTuple):
    """A pull request that is open."""

    number: int
    title: str
    created: int
    files: str  # a line for each; empty if they are not known


class Mention(NamedTuple):
    """An open or a merged pull request that names an issue."""

    pull: int
    claims: bool  # it says that it fixes the issue
    issues_named: int


class Touch(NamedTuple):
    """What one commit did to one file. The lines have no indentation."""

    commit: int
    time: int
    functions: str
    removed: str
    added: str
    file: str
    on_main: bool


class History:
    """An open index."""

    def __init__(self, engine: Engine, index: sqlite3.Connection) -> None:
        self.engine, self._index = engine, index
        self._counts: dict[tuple[str, str], int | None] = {}

    @cached_property
    def tags(self) -> dict[Version, int]:
        """For each release and release candidate, when it left the main branch."""
        rows = self._index.execute("SELECT version, time FROM tags")
        return {version: time for name, time in rows if (version := parse_version(name))}

    @cached_property
    def changes(self) -> list[Merged]:
        """All that was merged, the oldest first."""
        rows = self._index.execute(
            'SELECT number, "commit", changes.title, time, release, is_reverted, coalesce(created, time) '
            "FROM changes LEFT JOIN items USING (number) ORDER BY time"
        )
        return list(map(Merged._make, rows))

    @cached_property
    def changes_by_commit(self) -> dict[int | None, Merged]:
        """The same, by the row of their commit."""
        return {change.commit: change for change in self.changes}

    def changes_numbered(self, numbers: Iterable[int]) -> list[Merged]:
        """Return those of these pull requests that are merged."""
        return [self._changes_by_number[number] for number in numbers if number in self._changes_by_number]

    @cached_property
    def _changes_by_number(self) -> dict[int | None, Merged]:
        return {change.number: change for change in self.changes}

    @cached_property
    def newest(self) -> int | None:
        """When the newest issue was opened."""
        return max((issue.created for issue in self.issues.values()), default=None)

    @cached_property
    def issues(self) -> dict[int, Issue]:
        """The issues by number. An index of git alone has none."""
        rows = self._index.execute("SELECT number, title, state, created FROM items WHERE NOT is_pull")
        return {row[0]: Issue(*row) for row in rows}

    @cached_property
    def issues_by_title(self) -> dict[str, list[Issue]]:
        """The issues that have each title."""
        found: dict[str, list[Issue]] = {}
        for issue in self.issues.values():
            found.setdefault(issue.title.strip(), []).append(issue)
        return found

    @cached_property
    def open_pulls(self) -> dict[int, OpenPull]:
        """The open pull requests by number."""
        query = "SELECT number, title, created, coalesce(files, '') FROM open_pulls JOIN items USING (number)"
        return {row[0]: OpenPull(*row) for row in self._index.execute(f"{query} WHERE state = 'open'")}

    @cached_property
    def codeowners(self) -> str:
        """The main branch's file of that name, or ""."""
        return recall(self._index, "codeowners") or ""

    def open_issues(self) -> list[tuple[Issue, str]]:
        """Return each open issue with its opening post, the oldest first."""
        query = "SELECT number, title, state, created, body FROM open_issues JOIN items USING (number)"
        return [(Issue(*row[:4]), row[4]) for row in self._index.execute(f"{query} WHERE state = 'open' ORDER BY 1")]

    def mentions_of(self, issue: int) -> list[Mention]:
        """Return the open and the merged pull requests that name an issue."""
        others = (
            "SELECT count(*) FROM mentions AS o JOIN items ON number = o.issue WHERE o.pull = m.pull AND NOT is_pull"
        )
        rows = self._index.execute(f"SELECT pull, claims, ({others}) FROM mentions AS m WHERE issue = ?", (issue,))
        return list(map(Mention._make, rows))

    @cached_property
    def has_descriptions(self) -> bool:
        """Whether any pull request was read from GitHub or a file."""
        return bool(self._index.execute("SELECT 1 FROM items WHERE merged LIMIT 1").fetchone())

    def scores(self, part: Part, terms: Sequence[str], among: Collection[int] | None = None) -> dict[int, float]:
        """Return the BM25 of each row that has any of the terms in this part. A repeated term counts again.

        Rows that are not `among` the wanted ones may be left out.
        """
        table, columns = _PARTS[part]
        # A common term adds little to a score, and much to the time.
        if not (rare := [term for term in terms if self.rarity(part, term) is not None]):
            return {}
        query = f"SELECT rowid, -bm25({table}) FROM {table} WHERE {table} MATCH ? AND rowid >= ?"
        first_row = min(among or (), default=0)
        if among is not None and len(among) <= _FEW_ROWS:  # with the plus, FTS5 searches once and not for each row
            query += f" AND +rowid IN ({', '.join(str(int(row)) for row in among)})"
        # BM25 is a sum over the terms, and FTS5 would read a repeated term's rows again each time.
        by_count: dict[int, list[str]] = defaultdict(list)
        for term, count in Counter(rare).items():
            by_count[count].append(_phrase(term))
        scores: dict[int, float] = {}
        for count, phrases in by_count.items():
            for row, score in self._index.execute(query, (f"{{{columns}}}: ({' OR '.join(phrases)})", first_row)):
                scores[row] = scores.get(row, 0) + count * score
        return scores

    def rarity(self, part: Part, term: str) -> int | None:
        """Return how many rows of a part's table have a term, or None if none or too many do."""
        table, _ = _PARTS[part]
        if (table, term) not in self._counts:
            query = f"SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {table} MATCH ? LIMIT ?)"
            most = self._most_rows[table]
            (count,) = self._index.execute(query, (_phrase(term), most)).fetchone()
            self._counts[table, term] = count if 0 < count < most else None
        return self._counts[table, term]

    def rows_with(self, part: Part, *terms: str) -> set[int]:
        """Return the rows of a part's table that have all of these terms."""
        table, _ = _PARTS[part]
        query = " AND ".join(map(_phrase, terms))
        rows = self._index.execute(f"SELECT rowid FROM {table} WHERE {table} MATCH ?", (query,))
        return {row for (row,) in rows}

    @cached_property
    def _most_rows(self) -> dict[str, int]:
        sizes = {table: self._index.execute(f"SELECT count(*) FROM {table}_docsize") for table, _ in _PARTS.values()}
        return {table: _ALWAYS_RARE + int(_COMMON * size.fetchone()[0]) for table, size in sizes.items()}

    def touches(self, file: str) -> list[Touch]:
        """Return what each commit did to a file, the oldest first."""
        return list(map(Touch._make, self._index.execute(f"{_TOUCHES} WHERE file = ? ORDER BY time", (file,))))

    def touches_of(self, commit: int | None) -> list[Touch]:
        """Return what one commit did to each file."""
        # The inner query reads only the index by file, and not the patches.
        query = f'{_TOUCHES} WHERE touches.rowid IN (SELECT rowid FROM touches WHERE "commit" = ?)'
        return list(map(Touch._make, self._index.execute(query, (commit,))))

    def time_of_commit(self, start_of_sha: str) -> int | None:
        """Return when a commit came to the main branch, or None if it is not there."""
        query = "SELECT time FROM commits WHERE on_main AND sha BETWEEN ?1 AND ?1 || 'g'"
        return next((int(time) for (time,) in self._index.execute(query, (start_of_sha,))), None)

    def sha_of(self, commit: int | None) -> str | None:
        """Return a commit's hash."""
        row = self._index.execute("SELECT sha FROM commits WHERE id = ?", (commit,)).fetchone()
        return str(row[0]) if row else None

    def pulls_that_close(self, issue: int) -> list[int]:
        """Return the merged pull requests that say they fix an issue."""
        return [pull for (pull,) in self._index.execute("SELECT pull FROM closes WHERE issue = ?", (issue,))]

    def text_of_issue(self, number: int) -> str:
        """Return an issue's text, as `telling_text` has cut it."""
        row = self._index.execute("SELECT body FROM issue_words WHERE rowid = ?", (number,)).fetchone()
        return str(row[0]) if row else ""


def _phrase(term: str) -> str:
    """In quotes, and with only letters and digits, a term can hold nothing of the query language."""
    return '"' + " ".join(re.findall(r"[^\W_]+", term)) + '"'
