"""A backlog in brief: one row for each report."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, get_args

from diagtools.engines.registry import REPOSITORIES
from diagtools.facts.storage import to_data
from diagtools.tasks.backlog.grouping import Basis
from diagtools.tasks.conclusion.conclusion import Conclusion, NextAction, Reference, Verdict
from diagtools.tasks.leads.leads import Fix
from diagtools.tasks.result import Result

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Row:
    """The summary of one report in a backlog."""

    source: str
    status: str
    group: str | None = None
    basis: Basis = "alone"
    title: str = ""  # the failure's, or the error's first line, or why it could not be read
    site: str | None = None
    facts: dict[str, str] = field(default_factory=dict)  # only those that the report states
    closed_by: dict[str, str] = field(default_factory=dict)  # the upgrades that fix it; any one is enough
    probably_fixed_by: Fix | None = None  # a strong lead of the index that is in a release
    error: str = ""  # the first line, and the one that says why
    advice: str = ""  # the known failure's best
    url: str | None = None  # of the issue
    failure: str | None = None  # the id of the known failure
    issue_title: str = ""  # of an issue in an engine's own tracker
    is_closed: bool = False
    conclusion: Conclusion | None = None  # None if it could not be read
    duplicate_of: str | None = None  # the source of an earlier report of the backlog
    ran_on: tuple[str, ...] = ()  # the revisions
    why_not_run: str | None = None  # of one that `--replay` should have run

    @property
    def next_action(self) -> NextAction | None:
        """The group of the queue that it is in. One that is closed or unreadable is in none."""
        return self.conclusion.next_action if self.conclusion and not self.is_closed else None

    @property
    def reference(self) -> Reference | None:
        """The issue, if it is in an engine's tracker."""
        address, _, number = (self.url or "").lower().rpartition("/issues/")
        project = next((name for name, tracker in REPOSITORIES.items() if address.endswith(f"/{tracker}")), None)
        return Reference(project, int(number)) if project and number.isdecimal() and int(number) else None

    @property
    def failure_id(self) -> str:
        """The id of a row's known failure. A backlog that was stored without it has it as the group."""
        return self.failure or self.group or ""


@dataclass(frozen=True)
class LikelyPair:
    """Two reports in different groups whose titles, errors and frames read alike."""

    source: str
    like: str  # it comes earlier in the backlog
    likeness: float  # from 0 to 1


class Shared(NamedTuple):
    """A fact that has one value in all the reports of a group that state it."""

    name: str
    value: str
    stating: int
    share_elsewhere: float | None  # among the other reports that state it


@dataclass(frozen=True, repr=False)
class Backlog(Result):
    """The result of triaging many reports, with the duplicates grouped. Made by `triage_backlog` or `load`."""

    reports: tuple[Row, ...]
    likely_duplicates: tuple[LikelyPair, ...] = ()  # the likest first

    @classmethod
    def from_dict(cls, document: Any) -> Backlog:
        """Open a stored backlog. A row that was stored without a conclusion gets the one that its fields give."""
        backlog = super().from_dict(document)
        return replace(backlog, reports=tuple(map(_with_a_conclusion, backlog.reports)))

    @cached_property
    def queue(self) -> dict[NextAction, list[Row]]:
        """The open reports by their next action. An action that none needs is left out."""
        groups = {name: [row for row in self.reports if row.next_action == name] for name in get_args(NextAction)}
        return {name: rows for name, rows in groups.items() if rows}

    @cached_property
    def grouped_rows(self) -> list[list[Row]]:
        """The rows of each group, the largest group first. A known failure is a group even with one report."""
        groups: dict[str | None, list[Row]] = {}
        for row in self.reports:
            if row.basis != "alone":
                groups.setdefault(row.group, []).append(row)
        kept = (rows for rows in groups.values() if len(rows) > 1 or rows[0].basis == "known-failure")
        return sorted(kept, key=len, reverse=True)

    @property
    def groups(self) -> dict[str, list[str]]:
        """Each group's sources, the largest group first."""
        return {rows[0].group or "": [row.source for row in rows] for rows in self.grouped_rows}

    @cached_property
    def _counts(self) -> tuple[Counter[str], Counter[tuple[str, str]]]:
        pairs = Counter(pair for row in self.reports for pair in row.facts.items())
        return Counter(name for row in self.reports for name in row.facts), pairs

    def in_common(self, rows: list[Row]) -> list[Shared]:
        """Return the facts that a group's rows share, starting with those that are rarest in the other reports."""
        stating_anywhere, anywhere = self._counts
        pairs = Counter(pair for row in rows for pair in row.facts.items())
        values = Counter(name for name, _ in pairs)
        shared = []
        for (name, value), count in pairs.items():
            if values[name] == 1 and count > 1 and 2 * count >= len(rows):
                others = stating_anywhere[name] - count
                share_elsewhere = (anywhere[name, value] - count) / others if others else None
                shared.append(Shared(name, value, count, share_elsewhere))
        return sorted(shared, key=lambda fact: 0.5 if fact.share_elsewhere is None else fact.share_elsewhere)

    def _contents(self) -> dict[str, Any]:
        """The rows and the groups. `backlog --json` prints each whole diagnosis instead."""
        groups = [
            {"id": rows[0].group, "size": len(rows), "in_common": [fact._asdict() for fact in self.in_common(rows)]}
            for rows in self.grouped_rows
        ]
        return {
            "queue": {action: [row.source for row in rows] for action, rows in self.queue.items()},
            "groups": groups,
            "reports": to_data(self.reports),
            "likely_duplicates": to_data(self.likely_duplicates),
        }

    def __repr__(self) -> str:
        return f"<Backlog of {len(self.reports)} reports in {len(self.grouped_rows)} groups>"


def _with_a_conclusion(row: Row) -> Row:
    if row.conclusion or row.status == UNREADABLE:
        return row
    conclusion = Conclusion("unknown", "look")
    if row.basis == "known-failure":
        verdict: Verdict = "fixed" if row.closed_by else "known"
        conclusion = Conclusion(verdict, "ask", "rule", fixed_in=row.closed_by, failure=row.failure_id)
    elif (fix := row.probably_fixed_by) and fix.release:
        change = Reference(fix.project, fix.number, fix.title, fix.commit)
        conclusion = Conclusion("fixed", "close", "index", change, fixed_in={fix.project: fix.release})
    return replace(row, conclusion=conclusion)
