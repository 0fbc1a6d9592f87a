"""When a report was made, and so when its fix and its twins are likely to have come."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from packaging.version import Version

from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.opening import Opening
from diagtools.ingest.read.issue_json import time_of
from diagtools.tasks.leads.traceback_history import TracebackHistory
from diagtools.upstream.tracker.lookups import History, Merged

DAY = 86_400
_LOGGED_DATE = re.compile(r"\b(20\d\d)[-/](\d\d)[-/](\d\d)[T ]\d\d:\d\d")
_BUILD_DATE = re.compile(r"\bd(20\d\d)(\d\d)(\d\d)\b")  # 0.1.dev9+g57c5445.d20260210
_UNTAGGED_BELOW = Version("0.1.2")  # a checkout without tags calls itself 0.1.dev or 0.0.0
# Half of the fixes come within four days of their report, and a few after months. That is a power law, whose peak
# is this many days wide: narrow if the report's day is known, and wide if only the age of its code is.
_FALL, _WIDTH_BY_DAY, _WIDTH_BY_CODE = 1.4, 2, 10
_DAYS_OF_A_PROJECT = 1000


@dataclass(frozen=True)
class ReportTime:
    """What is known of a report's time, in seconds since 1970."""

    day: int | None  # the issue's, or the last in its log
    release: Version | None  # the one that the reporter runs
    built: int | None  # the reporter's code has all that the main branch had then
    lines: TracebackHistory

    def may_lack(self, change: Merged) -> bool:
        """Say whether the reporter's code may be without a change."""
        if self.built and change.time <= self.built:
            return False
        release = parse_version(change.release) if self.release else None
        return not (self.release and release and release <= self.release)

    def closeness(self, time: int) -> float:
        """Return the logarithm of the chance that something about this report happens on the day of `time`."""
        start, width = self.day, _WIDTH_BY_DAY
        if start is None:
            start, width = max(self.built or 0, self.lines.all_there_since or 0), _WIDTH_BY_CODE
        if not start:
            return -math.log(_DAYS_OF_A_PROJECT)
        return math.log((_FALL - 1) / width) - _FALL * math.log(1 + abs(time - start) / DAY / width)


def report_time(history: History, version: str | None, opening: Opening, lines: TracebackHistory) -> ReportTime:
    """Date a report by the issue or its log, and its code by its version or its commit."""
    dates = _LOGGED_DATE.findall(opening.text) + _BUILD_DATE.findall(version or "")
    day = opening.time or max((time_of("-".join(date)) or 0 for date in set(dates)), default=0) or None
    built = None
    if (numbered := parse_version(version)) and numbered >= _UNTAGGED_BELOW:
        tag = max((tag for tag in history.tags if tag <= Version(numbered.public)), default=None)
        built = history.tags[tag] if tag else None
    if commit := re.search(r"[+.]g([0-9a-f]{7,40})\b", version or ""):
        built = history.time_of_commit(commit[1]) or built
    if day and built and day < built - 30 * DAY:  # an old log, or a wrong clock
        day = None
    return ReportTime(day, release_of(version), built, lines)
