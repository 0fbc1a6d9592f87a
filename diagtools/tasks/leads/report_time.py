"""When a report was made, and so when its fix and its twins are likely to have come."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from datetime import datetime, timezone

from packaging.version import Version

from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.opening import Opening
from diagtools.ingest.read.issue_json import time_of
from diagtools.tasks.leads.matching_releases import UNTAGGED_BELOW
from diagtools.tasks.leads.traceback_history import TracebackHistory
from diagtools.upstream.tracker.lookups import History, Merged

DAY = 86_400
_LOGGED_DATE = re.compile(r"\b(20\d\d)[-/](\d\d)[-/](\d\d)[T ]\d\d:\d\d")
_BUILD_DATE = re.compile(r"\bd(20\d\d)(\d\d)(\d\d)\b")  # 0.1.dev9+g57c5445.d20260210
# Half of the fixes come within four days of their report, and a few after months. That is a power law, whose peak
# is this many days wide: narrow if the report's day is known, and wide if only the age of its code is.
_FALL, _WIDTH_BY_DAY, _WIDTH_BY_CODE = 1.4, 2, 10
MOST_CLOSENESS = math.log((_FALL - 1) / _WIDTH_BY_DAY)
_DAYS_OF_A_PROJECT = 1000


@dataclass(frozen=True)
class ReportTime:
    """What is known of a report's time, in seconds since 1970."""

    day: int | None  # the issue's, or the last in its log
    day_is_off_by: int  # a log's date stands for the whole day
    release: Version | None  # the one that the reporter runs
    built: int | None  # the reporter's code has all that the main branch had then
    lines: TracebackHistory
    lines_since: int | None  # by its traceback, it also has all that the main branch had then
    is_build_known: bool  # it is that release or that commit, and no later one

    def may_lack(self, change: Merged) -> bool:
        """Say whether the reporter's version may be without a change."""
        # A release's branch may have picked a later change, or reverted an earlier one.
        if self.release and change.release:
            return (parse_version(change.release) or self.release) > self.release
        if self.release and change.commit and not change.is_reverted:
            return True
        return change.time > (self.built or 0)

    def evidently_has(self, change: Merged) -> bool:
        """Say whether the traceback shows that the reporter has a change, whatever their version."""
        if change.time <= (self.lines_since or 0) or change.commit in self.lines.surely_wrote:
            return True
        return change.commit in self.lines.may_have_written and not self._is_after_the_report(change)

    def may_have(self, change: Merged) -> bool:
        """Say whether the reporter's code may also be with a change that it may lack."""
        if self.is_build_known or (self.lines.one_gone_since or math.inf) <= change.time:
            return False
        return not self._is_after_the_report(change)

    def _is_after_the_report(self, change: Merged) -> bool:
        return self.day is not None and change.time > self.day + self.day_is_off_by

    def closeness(self, time: int) -> float:
        """Return the logarithm of the chance that something about this report happens on the day of `time`."""
        start, width = self.day, _WIDTH_BY_DAY
        if start is None:
            start = max(self.built or 0, self.lines_since or 0)
            width = _WIDTH_BY_CODE
        if not start:
            return -math.log(_DAYS_OF_A_PROJECT)
        return math.log((_FALL - 1) / width) - _FALL * math.log(1 + abs(time - start) / DAY / width)


def day_of(time: int | None) -> str | None:
    """Return a time's day in UTC, such as 2026-01-31."""
    return datetime.fromtimestamp(time, timezone.utc).date().isoformat() if time else None


def report_time(
    history: History, version: str | None, opening: Opening, lines: TracebackHistory, *, fits_the_version: bool
) -> ReportTime:
    """Date a report by the issue or its log, and its code by its version, its commit and its traceback."""
    dates = _LOGGED_DATE.findall(opening.text) + _BUILD_DATE.findall(version or "")
    logged_days = filter(None, (time_of("-".join(date)) for date in set(dates)))
    day = opening.time or max(logged_days, default=None)
    built = None
    if (numbered := parse_version(version)) and numbered >= UNTAGGED_BELOW:
        tag = max((tag for tag in history.tags if tag <= Version(numbered.public)), default=None)
        built = history.tags[tag] if tag else None
    commit = re.search(r"[+.]g([0-9a-f]{7,40})\b", version or "")
    committed = history.time_of_commit(commit[1]) if commit else None
    built = committed or built
    release = release_of(version)
    if day and built and day < built - 30 * DAY:  # an old log, or a wrong clock
        day = None
    since = _lines_since(history, lines, release, day)
    # A build from the main branch often calls itself the last release.
    is_that_release = release in history.tags and fits_the_version and (since or 0) <= (built or 0)
    off_by = 0 if opening.time else DAY
    return ReportTime(day, off_by, release, built, lines, since, is_build_known=bool(committed) or is_that_release)


def _lines_since(history: History, lines: TracebackHistory, release: Version | None, day: int | None) -> int | None:
    """When the youngest part of the traceback was written, if that dates the reporter's code."""
    times = []
    for change in history.changes:
        if change.commit in lines.surely_wrote:
            is_in_the_release = release and change.release and Version(change.release) <= release  # it may be a pick
            is_from_a_branch = day and change.time > day + DAY  # the reporter tried it before it was merged
            if not (is_in_the_release or is_from_a_branch):
                times.append(change.time)
    since = max(times, default=None)
    # Lines that were never there together date nothing.
    return None if since and lines.one_gone_since and lines.one_gone_since < since else since
