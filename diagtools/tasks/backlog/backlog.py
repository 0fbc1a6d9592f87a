"""A backlog in brief: one row for each report."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from diagtools.facts.storage import to_data
from diagtools.tasks.backlog.grouping import Basis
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
            "groups": groups,
            "reports": to_data(self.reports),
            "likely_duplicates": to_data(self.likely_duplicates),
        }

    def __repr__(self) -> str:
        return f"<Backlog of {len(self.reports)} reports in {len(self.grouped_rows)} groups>"
