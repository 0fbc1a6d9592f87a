"""Search the local indexes for a report's fix and its twins."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence

from packaging.version import Version

from diagtools.engines.engine import Engine
from diagtools.engines.registry import ENGINES
from diagtools.tasks.leads.culprits import changes_between, likeliest
from diagtools.tasks.leads.fix_ranking import MOST_FIXES, Candidate, rank_fixes
from diagtools.tasks.leads.fix_reasons import has_a_reason, reasons_for
from diagtools.tasks.leads.leads import Fix, Leads, Owner, Searched, Similar, url_of
from diagtools.tasks.leads.linked_pulls import Link, linked_pulls
from diagtools.tasks.leads.open_ranking import MOST_OPEN, rank_open
from diagtools.tasks.leads.owners import code_owners
from diagtools.tasks.leads.report_time import ReportTime, day_of, report_time
from diagtools.tasks.leads.search_words import Words, shared_with_a_title, words_of
from diagtools.tasks.leads.similar_issues import (
    MOST_SIMILAR,
    Twin,
    issues_with_the_crash,
    own_issue,
    reposted,
    similar_issues,
)
from diagtools.tasks.leads.strong_lead import is_strong, may_mend_the_code, may_stand_out
from diagtools.tasks.leads.traceback_history import TracebackHistory, traceback_history
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.tracker.index_file import failing_as_input, index_path, opened
from diagtools.upstream.tracker.lookups import History, Issue, Merged
from diagtools.util.errors import InputError
from diagtools.util.text import code, listing

_THE_SAME = 100  # such an issue comes before any that only shares words


@dataclasses.dataclass
class _Found:
    """The results of all indexes, each with its score."""

    fixes: list[tuple[Candidate, Fix]] = dataclasses.field(default_factory=list)
    similar: list[tuple[float, Similar]] = dataclasses.field(default_factory=list)
    open: list[Fix] = dataclasses.field(default_factory=list)
    owners: list[Owner] = dataclasses.field(default_factory=list)
    culprits: tuple[Fix, ...] = ()
    changes_in_range: int = 0


class Indexes(contextlib.ExitStack):
    """The indexes that are in the cache, each opened when it is first needed."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[Engine, History] = {}
        self.present = [engine for engine in ENGINES if index_path(engine).is_file()]

    def history(self, engine: Engine) -> History:
        """Return an engine's index. Raises InputError if it cannot be used."""
        if engine not in self._open:
            self._open[engine] = History(engine, self.enter_context(opened(engine)))
        return self._open[engine]

    def search(
        self,
        diagnosis: Diagnosis,
        followed: Leads | None = None,
        replay: Replay | None = None,
        *,
        only_strong: bool = False,
    ) -> Leads:
        """Add the pull requests and the similar issues to what the code has shown. A `replay` narrows the fixes.

        With `only_strong`, nothing is ranked that could only give a weak lead.
        """
        followed = followed or Leads()
        words = words_of(diagnosis.report, diagnosis.opening)
        named = {diagnosis.report.engine, *(frame.package for frame in words.frames)}
        tracker = diagnosis.opening.engine
        engines = [engine for engine in ENGINES if engine.name in named or engine.package == tracker] or self.present
        found, searched, problems = _Found(), [], []
        for engine in (engine for engine in engines if engine in self.present):
            try:
                history = self.history(engine)
                with failing_as_input(engine):
                    if not history.changes:
                        raise InputError(f"the index of {engine.title} is unfinished; run diagtools index again")
                    _search(history, diagnosis, followed, words, replay, found, only_strong)
                    searched.append(Searched(engine.package, day_of(history.changes[-1].time), day_of(history.newest)))
            except InputError as error:
                problems.append(str(error))
        found.fixes.sort(key=lambda pair: -pair[0].score)
        ranked = [candidate for candidate, _ in found.fixes]
        fixes = [fix for _, fix in found.fixes[:MOST_FIXES]]
        if ranked:
            next_score = ranked[1].score if len(ranked) > 1 else -math.inf
            history = next(one for one in self._open.values() if one.engine.package == fixes[0].project)
            with failing_as_input(history.engine):
                if is_strong(history, diagnosis, ranked[0], next_score):
                    fixes[0] = dataclasses.replace(fixes[0], strength="strong")
        return dataclasses.replace(
            followed,
            fixes=tuple(fixes),
            similar=tuple(issue for _, issue in sorted(found.similar, key=lambda pair: -pair[0])[:MOST_SIMILAR]),
            searched=tuple(searched),
            not_indexed=tuple(engine.package for engine in engines if engine not in self.present),
            index_problems=tuple(problems),
            starts_on=replay.fixed_in if replay else {},
            open=tuple(sorted(found.open, key=lambda fix: fix.strength != "strong")[:MOST_OPEN]),
            owners=tuple(dict.fromkeys((*found.owners, *followed.owners))),
            culprits=found.culprits,
            changes_in_range=found.changes_in_range,
        )


def _search(
    history: History,
    diagnosis: Diagnosis,
    followed: Leads,
    words: Words,
    replay: Replay | None,
    found: _Found,
    only_strong: bool,
) -> None:
    engine, opening = history.engine, diagnosis.opening
    site = next((site for site in followed.sites if site.project == engine.package), None)
    version = diagnosis.report.system.package(engine.package).value
    if site and version and site.is_from_another_release:
        version = min(site.fitting[0], version, key=Version)  # the older leaves out no candidate
    fits = site is None or (not site.fitting and site.line_fit not in ("shifted", "absent"))
    words = dataclasses.replace(words, frames=[frame for frame in words.frames if frame.package == engine.name])
    if own := own_issue(history, opening):
        opening = dataclasses.replace(opening, time=own.created)
    is_its_tracker = opening.engine == engine.package if opening.engine else diagnosis.report.engine == engine.name
    links = linked_pulls(history, own, diagnosis.sources if own or is_its_tracker else ())
    same_crash = issues_with_the_crash(history, diagnosis.report, words, own)
    if words.frames and not diagnosis.no_leads_because:
        found.owners += code_owners(history.codeowners, engine, words.frames[0].file)

    dated = functools.partial(report_time, history, version, opening, fits_the_version=fits)
    by_its_version = dated(TracebackHistory())
    if only_strong:
        found.open += rank_open(history, words, by_its_version, links, same_crash, only_linked=True)
        if not _may_have_a_strong_fix(history, diagnosis, words, dated, by_its_version, links, same_crash):
            found.similar += _similar(history, diagnosis, words, by_its_version, own, same_crash, [])
            return

    time = dated(traceback_history(history, words))
    changes = _agreeing_with(replay, engine, [change for change in history.changes if time.may_lack(change)])
    offered = [change for change in changes if links.get(change.number or 0) in ("claims", "offered")]
    if only_strong and len(offered) == 1 and not time.evidently_has(offered[0]):  # no words could outrank it
        changes = offered
        words = dataclasses.replace(words, title=[], error=[], code=[], prose=[])
    twins = similar_issues(history, words, time, own)
    candidates = rank_fixes(history, changes, words, time, twins, same_crash, links)
    for candidate, why in zip(candidates, reasons_for(history, candidates, words, time), strict=True):
        found.fixes.append((candidate, _fix(history, candidate.change, why, has_a_reason(history, candidate, words))))
    found.similar += _similar(history, diagnosis, words, time, own, same_crash, twins)
    if only_strong:
        return
    found.open += rank_open(history, words, time, links, same_crash)
    if (regression := diagnosis.report.regression) and (between := changes_between(history, regression)):
        likely = likeliest(history, between, words)
        found.culprits = tuple(_culprit(history, change, words, time) for change in likely)
        found.changes_in_range = len(between)


def _may_have_a_strong_fix(
    history: History,
    diagnosis: Diagnosis,
    words: Words,
    dated: Callable[[TracebackHistory], ReportTime],
    by_its_version: ReportTime,
    links: Mapping[int, Link],
    same_crash: list[Issue],
) -> bool:
    """Look only at the few changes that could be strong, since ranking all takes ten times as long."""
    tied = {*links, *(pull for issue in same_crash for pull in history.pulls_that_close(issue.number))}
    if any(map(by_its_version.may_lack, history.changes_numbered(tied))):
        return True
    if not (menders := may_mend_the_code(history, diagnosis, by_its_version.may_lack)):
        return False
    best = rank_fixes(history, menders, words, dated(traceback_history(history, words)), [], same_crash, links)
    return bool(best) and may_stand_out(history, best[0])


def _agreeing_with(replay: Replay | None, engine: Engine, changes: list[Merged]) -> list[Merged]:
    """What was run outranks a search: the fix is after the last release that failed, and in the first to start."""
    if replay is None or not replay.fixed_in:
        return changes
    if engine.package not in replay.fixed_in:
        return []
    starts = Version(replay.fixed_in[engine.package])
    failing = (run.packages.get(engine.package) for run in replay.runs if run.outcome == "same-error")
    fails = max((Version(one) for one in failing if one and Version(one) < starts), default=Version("0"))
    return [change for change in changes if change.release and fails < Version(change.release) <= starts]


def _fix(history: History, change: Merged, why: tuple[str, ...], is_shown: bool) -> Fix:
    project, sha = history.engine.package, history.sha_of(change.commit)
    url = url_of(project, "pull", change.number) if change.number else url_of(project, "commit", sha)
    merged = day_of(change.time)
    return Fix(
        project, change.number, url, change.title, change.release, "weak", why, sha, merged, has_a_reason=is_shown
    )


def _culprit(history: History, change: Merged, words: Words, time: ReportTime) -> Fix:
    why = []
    if change.commit in time.lines.surely_wrote | time.lines.may_have_written:
        why.append("It wrote a part of the traceback.")
    elif time.lines.function_changed.get(change.commit or 0) == 0:
        why.append("It changes the function where the crash is.")
    if shared := shared_with_a_title(history, words, change.title):
        why.append(f"Its title shares {listing(map(code, shared))} with the report.")
    return _fix(history, change, tuple(why), bool(why))


def _similar(
    history: History,
    diagnosis: Diagnosis,
    words: Words,
    time: ReportTime,
    own: Issue | None,
    same_crash: Sequence[Issue],
    twins: Sequence[Twin],
) -> list[tuple[float, Similar]]:
    project = history.engine.package
    scores = {issue: score for score, issue in twins}
    copies = reposted(history, diagnosis.opening, own, scores)
    # Without the report's own time, an issue may be the report itself.
    before = time.day - time.day_is_off_by if time.day else 0
    found = []
    for issue in dict.fromkeys([*same_crash, *copies, *scores]):
        is_the_same = issue in same_crash or issue in copies
        similar = Similar(
            project,
            issue.number,
            url_of(project, "issues", issue.number),
            issue.title,
            issue.state,
            day_of(issue.created),
            tuple(history.pulls_that_close(issue.number)),
            is_same_crash=issue in same_crash,
            is_same_text=issue in copies,
            is_earlier=issue.number < own.number if own else issue.created < before,
            has_a_reason=is_the_same or bool(shared_with_a_title(history, words, issue.title)),
        )
        found.append((scores.get(issue, 0) + _THE_SAME * is_the_same, similar))
    return found
