"""Rank a project's changes as the fix of a report."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import itemgetter

from diagtools.tasks.leads.change_kind import calls_itself_a_fix
from diagtools.tasks.leads.linked_pulls import Link
from diagtools.tasks.leads.report_time import DAY, MOST_CLOSENESS, ReportTime
from diagtools.tasks.leads.search_words import Words
from diagtools.tasks.leads.similar_issues import Twin
from diagtools.upstream.tracker.lookups import History, Issue, Merged

MOST_FIXES = 10
# A score adds up like the logarithm of odds. The weights are rounded from a fit on even-numbered SGLang issues.
# A change's size does not help. Nor may its claim to close any issue count, since the labels come from such claims.
_SUBJECT, _DESCRIPTION, _PATCH = 0.6, 0.5, 0.5  # for the root of each part's BM25
# In full for the innermost frame or the nearest twin, half for the next, ...
_LINE, _FUNCTION, MOST_FOR_A_TWIN = 2.5, 1, 1
_TIME, _CALLS_ITSELF_A_FIX, _BEFORE_THE_REPORT, _MISSES_THE_CODE = 1.2, 1, -2, -1.5
_MAY_BE_THE_CAUSE = -2  # no fix by its title, and merged before a report whose exact build is unknown
_MOST_LIKELIHOOD = _TIME * MOST_CLOSENESS + _CALLS_ITSELF_A_FIX
_CLOSES_THE_SAME_CRASH = 4
_LINKS: dict[Link | None, float] = {"claims": 100, "offered": 50, "names": 6, None: 0}
_FAR_BEHIND = 8  # a candidate that trails the first by this much is left out
_TWINS_ASKED, _RARE_QUOTE = 5, 5
_GRACE = 30 * DAY  # a fix may follow the commit that rewrote the crashing line


@dataclass(frozen=True)
class Candidate:
    """A change, and what speaks for it. A frame is given by its position, which is 0 for the innermost."""

    change: Merged
    score: float
    changes_line: int | None
    changes_function: int | None
    fixed_twin: Issue | None
    fixed_same_crash: Issue | None
    link: Link | None  # to the report itself
    misses_the_code: bool  # by the traceback's lines, it is about later code
    quotes_error: bool
    may_be_in_build: bool  # it is older than the report, whose exact build is unknown


def rank_fixes(
    history: History,
    changes: list[Merged],
    words: Words,
    time: ReportTime,
    twins: list[Twin],
    same_crash: list[Issue],
    links: Mapping[int, Link],
) -> list[Candidate]:
    """Return the likeliest of these changes, the best first."""
    commits = [change.commit for change in changes if change.commit]
    pulls = [change.number for change in changes if change.number]
    subjects = history.scores("subject", words.all(title_times=2), commits)
    # A description that has the traceback's names is as a rule about another bug in the same code.
    descriptions = history.scores("description", [*words.title * 3, *words.error, *words.prose], pulls)
    patches = history.scores("patch", words.all(title_times=1), commits)
    twin_of: dict[int | None, int] = {}
    for position, twin in enumerate(twins[:_TWINS_ASKED]):
        for pull in history.pulls_that_close(twin.issue.number):
            twin_of.setdefault(pull, position)
    same_crash_of = {pull: issue for issue in same_crash for pull in history.pulls_that_close(issue.number)}
    if len(same_crash_of) > 1:  # a crash that had several fixes has several causes
        same_crash_of = {}
    lines, functions = time.lines.line_changed, time.lines.function_changed

    def evidence(change: Merged) -> float:
        commit = change.commit or 0
        return (
            _SUBJECT * math.sqrt(subjects.get(commit, 0))
            + _DESCRIPTION * math.sqrt(descriptions.get(change.number or 0, 0))
            + _PATCH * math.sqrt(patches.get(commit, 0))
            + _LINE / (1 + lines.get(commit, math.inf))
            + _FUNCTION / (1 + functions.get(commit, math.inf))
            + MOST_FOR_A_TWIN / (1 + twin_of.get(change.number, math.inf))
            + _CLOSES_THE_SAME_CRASH * (change.number in same_crash_of)
            + _LINKS[links.get(change.number or 0)]
        )

    changes = [
        change for change in changes if links.get(change.number or 0) == "claims" or not time.evidently_has(change)
    ]
    best = _best([(found, change) for change in changes if (found := evidence(change))], time)
    quoting = history.rows_with("description", words.quote) if words.quote else set()
    return [
        Candidate(
            change,
            score,
            changes_line=lines.get(change.commit or 0),
            changes_function=functions.get(change.commit or 0),
            fixed_twin=twins[twin_of[change.number]].issue if change.number in twin_of else None,
            fixed_same_crash=same_crash_of.get(change.number or 0),
            link=links.get(change.number or 0),
            misses_the_code=_misses_the_code(change, time),
            quotes_error=change.number in quoting and len(quoting) <= _RARE_QUOTE,
            may_be_in_build=time.may_have(change),
        )
        for score, change in best
        if score >= best[0][0] - _FAR_BEHIND
    ]


def _best(evidenced: list[tuple[float, Merged]], time: ReportTime) -> list[tuple[float, Merged]]:
    """Add each change's likelihood to its evidence. That is slow, so leave out those that it cannot lift enough."""

    def best_of(pairs: Iterable[tuple[float, Merged]]) -> list[tuple[float, Merged]]:
        scored = ((found + _likelihood(change, time), change) for found, change in pairs)
        return heapq.nlargest(MOST_FIXES, scored, key=itemgetter(0))

    first = best_of(heapq.nlargest(10 * MOST_FIXES, evidenced, key=itemgetter(0)))
    least = first[-1][0] - _MOST_LIKELIHOOD if first else 0
    return best_of(pair for pair in evidenced if pair[0] >= least)


def _likelihood(change: Merged, time: ReportTime) -> float:
    """What a change's time and kind add, whatever the report says."""
    is_a_fix = calls_itself_a_fix(change.title)
    return (
        _TIME * time.closeness(change.opened)
        + _BEFORE_THE_REPORT * _is_before_the_report(change, time)
        + _MISSES_THE_CODE * _misses_the_code(change, time)
        + _CALLS_ITSELF_A_FIX * is_a_fix
        + _MAY_BE_THE_CAUSE * (not is_a_fix and time.day is not None and time.may_have(change))
    )


def _is_before_the_report(change: Merged, time: ReportTime) -> bool:
    return bool(time.day and change.time < time.day - DAY)


def _misses_the_code(change: Merged, time: ReportTime) -> bool:
    until = time.lines.one_gone_since
    return bool(until and until > (time.built or 0) and change.time > until + _GRACE)
