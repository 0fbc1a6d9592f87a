"""Search the local indexes for a report's fix and its twins."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone

from packaging.version import Version

from diagtools.engines.engine import Engine
from diagtools.engines.registry import ENGINES
from diagtools.facts.crash_site import crash_site
from diagtools.tasks.leads.culprits import changes_between, likeliest
from diagtools.tasks.leads.fix_ranking import MOST_FIXES, Candidate, rank_fixes
from diagtools.tasks.leads.fix_reasons import reasons_for
from diagtools.tasks.leads.leads import Fix, Leads, Searched, Similar, url_of
from diagtools.tasks.leads.report_time import report_time
from diagtools.tasks.leads.same_crash import issues_with_the_crash
from diagtools.tasks.leads.search_words import Words, words_of
from diagtools.tasks.leads.similar_issues import MOST_SIMILAR, Twin, own_issue, similar_issues
from diagtools.tasks.leads.strong_lead import is_strong
from diagtools.tasks.leads.traceback_history import traceback_history
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.tracker.index_file import failing_as_input, index_path, opened
from diagtools.upstream.tracker.lookups import History, Merged
from diagtools.util.errors import InputError


@dataclasses.dataclass
class _Found:
    """The results of all indexes, each with its score."""

    fixes: list[tuple[Candidate, Fix]] = dataclasses.field(default_factory=list)
    similar: list[tuple[float, Similar]] = dataclasses.field(default_factory=list)
    culprits: tuple[Fix, ...] = ()
    changes_in_range: int = 0


class Indexes(contextlib.ExitStack):
    """The indexes that are in the cache, each opened when it is first needed."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[Engine, History] = {}
        self.present = [engine for engine in ENGINES if index_path(engine).is_file()]

    def search(self, diagnosis: Diagnosis, followed: Leads | None = None, replay: Replay | None = None) -> Leads:
        """Add the fixes and the similar issues to what the released code has shown. A `replay` narrows the fixes."""
        followed = followed or Leads()
        words = words_of(diagnosis.report, diagnosis.opening)
        named = {diagnosis.report.engine, *(frame.package for frame in words.frames)}
        engines = [engine for engine in ENGINES if engine.name in named] or self.present
        found, searched, problems = _Found(), [], []
        for engine in (engine for engine in engines if engine in self.present):
            try:
                if engine not in self._open:
                    self._open[engine] = History(engine, self.enter_context(opened(engine)))
                with failing_as_input(engine):
                    if not self._open[engine].changes:
                        raise InputError(f"the index of {engine.title} is unfinished; run diagtools index again")
                    searched.append(_search(self._open[engine], diagnosis, followed, words, replay, found))
            except InputError as error:
                problems.append(str(error))
        ranked = sorted(found.fixes, key=lambda pair: -pair[0].score)
        fixes = [fix for _, fix in ranked[:MOST_FIXES]]
        if ranked:
            history = next(one for one in self._open.values() if one.engine.package == fixes[0].project)
            with failing_as_input(history.engine):
                if is_strong(history, diagnosis, ranked[0][0], ranked[1][0].score if ranked[1:] else -math.inf):
                    fixes[0] = dataclasses.replace(fixes[0], strength="strong")
        return dataclasses.replace(
            followed,
            fixes=tuple(fixes),
            similar=tuple(issue for _, issue in sorted(found.similar, key=lambda pair: -pair[0])[:MOST_SIMILAR]),
            searched=tuple(searched),
            not_indexed=tuple(engine.package for engine in engines if engine not in self.present),
            index_problems=tuple(problems),
            starts_on=replay.fixed_in if replay else {},
            culprits=found.culprits,
            changes_in_range=found.changes_in_range,
        )


def _search(
    history: History, diagnosis: Diagnosis, followed: Leads, words: Words, replay: Replay | None, found: _Found
) -> Searched:
    engine, opening = history.engine, diagnosis.opening
    site = next((site for site in followed.sites if site.project == engine.package), None)
    version = diagnosis.report.system.package(engine.package).value
    if site and version and site.is_from_another_release:
        version = min(site.fitting[0], version, key=Version)  # the older leaves out no candidate
    words = dataclasses.replace(words, frames=[frame for frame in words.frames if frame.package == engine.name])
    if own := own_issue(history, opening):
        opening = dataclasses.replace(opening, time=own.created)
    fits = not (site and (site.fitting or site.line_fit in ("shifted", "absent")))
    time = report_time(history, version, opening, traceback_history(history, words), fits_the_version=fits)
    twins = similar_issues(history, words, time, own)
    error = diagnosis.report.root_error
    same_crash = issues_with_the_crash(history, error, crash_site(diagnosis.report), twins) if error else []
    changes = list(_agreeing_with(replay, engine, [change for change in history.changes if time.may_lack(change)]))
    code_changed_in = site.changes[0].release if site and site.changes else None
    candidates = rank_fixes(history, changes, words, time, twins, same_crash, own, code_changed_in)
    for candidate, why in zip(candidates, reasons_for(history, candidates, words, time), strict=True):
        found.fixes.append((candidate, _fix(history, candidate.change, why)))
    found.similar += [(twin.score, _similar(history, twin)) for twin in twins]
    if (regression := diagnosis.report.regression) and (between := changes_between(history, regression)):
        found.culprits = tuple(_fix(history, change, ()) for change in likeliest(history, between, words))
        found.changes_in_range = len(between)
    newest_issue = max((issue.created for issue in history.issues.values()), default=None)
    return Searched(engine.package, _day(history.changes[-1].time), _day(newest_issue))


def _agreeing_with(replay: Replay | None, engine: Engine, changes: Sequence[Merged]) -> Iterator[Merged]:
    """What was run outranks a search: the fix is after the last release that failed, and in the first to start."""
    if replay is None or not replay.fixed_in:
        yield from changes
    elif engine.package in replay.fixed_in:
        starts = Version(replay.fixed_in[engine.package])
        failing = (run.packages.get(engine.package) for run in replay.runs if run.outcome == "same-error")
        fails = max((Version(one) for one in failing if one and Version(one) < starts), default=Version("0"))
        yield from (change for change in changes if change.release and fails < Version(change.release) <= starts)


def _fix(history: History, change: Merged, why: tuple[str, ...]) -> Fix:
    project, sha = history.engine.package, history.sha_of(change.commit)
    url = url_of(project, "pull", change.number) if change.number else url_of(project, "commit", sha)
    return Fix(project, change.number, url, change.title, change.release, "weak", why, sha, _day(change.time))


def _similar(history: History, twin: Twin) -> Similar:
    project, issue = history.engine.package, twin.issue
    url, pulls = url_of(project, "issues", issue.number), tuple(history.pulls_that_close(issue.number))
    return Similar(project, issue.number, url, issue.title, issue.state, _day(issue.created), pulls)


def _day(time: int | None) -> str | None:
    return datetime.fromtimestamp(time, timezone.utc).date().isoformat() if time else None
