"""Replay a report's launch as the user asks: choose the revisions, run, and draw the verdict."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from diagtools.engines.engine import Server
from diagtools.engines.flashinfer import FLASHINFER
from diagtools.facts.launch import flag_of
from diagtools.facts.redact import Redactor
from diagtools.facts.report import Report
from diagtools.ingest.parse.given import with_given
from diagtools.ingest.parse.requests.in_sources import asked_in
from diagtools.ingest.read.source import Source
from diagtools.tasks.replay.model.launch_models import checked_model_folder
from diagtools.tasks.replay.preparation import NO_LAUNCH, not_run, prepared, replayable_launch
from diagtools.tasks.replay.release_choice import NotReplayableError, good_release
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.replay_options import (
    Options,
    asked_revisions,
    engine_of,
    has_uncommitted_changes,
    reporters_revisions,
    several,
)
from diagtools.tasks.replay.replayer import SECONDS_A_RUN, Attempt, Replayer
from diagtools.tasks.replay.requests.answer_differences import differences
from diagtools.tasks.replay.requests.exchange import Said
from diagtools.tasks.replay.requests.given_workload import given_workload, listed_blocks
from diagtools.tasks.replay.requests.serving import listener_on
from diagtools.tasks.replay.requests.workload import with_the_reports
from diagtools.tasks.replay.search import proposals
from diagtools.tasks.replay.search.change_verdict import prove, steady_differences
from diagtools.tasks.replay.search.searches import Searches
from diagtools.tasks.replay.shared_replay import shared
from diagtools.tasks.replay.verdict import verdict_on
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import using_cache
from diagtools.upstream.revisions.revision import Revision
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.errors import InputError, checked_time_limit
from diagtools.util.text import code


def replay_launch(
    report: str | Diagnosis,
    *,
    model_dir: str | Path | None = None,
    draft_dir: str | Path | None = None,
    release: str | None = None,
    on: str | Path | Sequence[str | Path] = (),
    git: str | Path | Sequence[str | Path] = (),
    flashinfer: str | Path | None = None,
    pr: str | int | Sequence[str | int] = (),
    patch: str | Path | None = None,
    find_fix: bool = False,
    find_cause: bool = False,
    shrink: bool = False,
    request: str | Path | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    say: str | None = None,
    client: str | Path | int | None = None,
    script: str | Path | int | None = None,
    serve: int | None = None,
    given: Mapping[str, object] | None = None,
    time_limit: float | None = None,
    redact: bool = True,
    progress: bool = False,
) -> Replay:
    """Start a report's launch on a simulated machine. The arguments are the flags of `diagtools replay`."""
    diagnosis = report if isinstance(report, Diagnosis) else diagnose(report, redact=redact)
    options = Options(
        model_dir=model_dir,
        draft_dir=draft_dir,
        release=release,
        on=several(on),
        git=several(git),
        flashinfer=flashinfer,
        pr=several(pr),
        patch=patch,
        find_fix=find_fix,
        find_cause=find_cause,
        shrink=shrink,
        request=request,
        say=say,
        client=client,
        script=script,
        serve=serve,
        time_limit=time_limit,
    )
    redactor = Redactor() if redact else None
    facts = with_given(diagnosis.report, given or {})
    return replay_report(facts, options, sources=diagnosis.sources, redactor=redactor, progress=progress)


@using_cache()
def replay_report(
    report: Report,
    options: Options,
    *,
    sources: Sequence[Source] | None = None,
    redactor: Redactor | None = None,
    progress: bool = False,
) -> Replay:
    """Replay the launch in a report's facts. Raises InputError for a bad argument.

    The requests and the scripts are read from its `sources`. With None, only the probe is sent.
    """
    _check(options)
    folders = checked_model_folder(options.model_dir), checked_model_folder(options.draft_dir)
    notes: list[str] = []
    finder = Finder([Path(folder).expanduser() for folder in options.git], notes, progress=progress)
    engine, error = engine_of(options, report, finder), report.root_error
    name = engine.name if engine else None
    asked = asked_in(sources or (), name)
    workload = given_workload(options, asked.blocks, name)
    replay = Replay(
        (),
        engine=name,
        reported_error=error.headline if error else None,
        blocks=listed_blocks(asked.blocks, options),
    )
    try:
        with listener_on(options.serve) if options.serve is not None else contextlib.nullcontext() as listener:
            if engine is None:
                raise NotReplayableError(NO_LAUNCH)
            launch = replayable_launch(report, workload, folders[0])
            plan = _plan(report, options, engine, finder, notes, progress)
            replay, replayer = prepared(replay, report, engine, launch, folders, notes, progress)
            replayer.flashinfer = plan.flashinfer
            replayer.time_limit = options.time_limit or SECONDS_A_RUN
            if sources is not None:
                workload = with_the_reports(workload, asked, report, launch, notes)
            replayer.workload, replayer.listener = workload, listener
            replay = _replayed(replay, report, plan, Searches(replayer, finder, options, [], notes))
        if workload.say is not None:
            where = f"line {asked.output[0].line}" if asked.output and options.say is None else None
            replay = dataclasses.replace(replay, said=Said(workload.say, where))
    except (NotReplayableError, UnavailableError) as reason:
        replay = not_run(replay, reason)
    return shared(dataclasses.replace(replay, notes=tuple(dict.fromkeys(notes))), redactor)


def _check(options: Options) -> None:
    checked_time_limit(options.time_limit)
    if options.pr and options.patch:
        raise InputError("give a pull request or a patch, and not both")
    has_more_runs = options.pr or options.patch or options.find_fix or options.find_cause or options.shrink
    if options.serve is not None and (has_more_runs or len(options.on) + bool(options.release) > 1):
        raise InputError("--serve leaves one revision up, and cannot compare, search or shrink; `--on pr/N` serves one")


@dataclasses.dataclass(frozen=True)
class _Plan:
    revisions: list[Revision]  # on which the launch is run as it is
    changes: list[proposals.Proposal]
    base: Revision | None  # of a patch, and under a pull request of FlashInfer's
    flashinfer: Revision | None
    is_asked: bool  # the user named the revisions


def _plan(report: Report, options: Options, engine: Server, finder: Finder, notes: list[str], progress: bool) -> _Plan:
    patch = proposals.read_patch(options.patch) if options.patch else None
    asked = asked_revisions(options, engine, finder)
    flashinfer = finder.find(FLASHINFER, str(options.flashinfer)) if options.flashinfer else None
    if flashinfer:
        notes.append(f"FlashInfer is {code(flashinfer.name)}, in place of the one that the engine pins.")
    changes = [proposals.of_pull_request(finder, engine, words) for words in dict.fromkeys(options.pr)]
    needs_base = patch is not None or any(change.before.project == FLASHINFER for change in changes)
    revisions = asked
    if not asked and (needs_base or not changes):
        revisions = reporters_revisions(report, engine, None if options.releases_only else finder, notes)
        revisions = revisions if options.serve is None else revisions[:1]
    base = revisions[0] if needs_base else None
    if base and patch is not None:
        changes = [proposals.of_patch(base, patch, progress=progress)]
    return _Plan(asked[1:] if base else revisions, changes, base, flashinfer, is_asked=bool(asked or options.pr))


def _replayed(replay: Replay, report: Report, plan: _Plan, searches: Searches) -> Replay:
    replayer, runs, notes = searches.replayer, searches.runs, searches.notes
    changes, changed = prove(replayer, plan.changes, plan.base, runs)
    launches = [
        (proposal.before, runs[change.before])
        for proposal, change in zip(plan.changes, changes, strict=True)
        if proposal.before.project == replayer.engine
    ]
    attempts = [Attempt(revision, their_versions=replayer.is_the_reporters(revision)) for revision in plan.revisions]
    started = replayer.run_all(attempts)
    runs += started
    if len(attempts) > 1:
        changed += steady_differences(replayer, attempts[0], runs, range(len(runs) - len(started), len(runs)))
    launches += zip(plan.revisions, started, strict=True)
    good = None
    if not (plan.is_asked or changes or replayer.listener):
        good = good_release(replayer.engine, report.regression, notes)
    if good and good not in (revision.name for revision in plan.revisions):
        runs += replayer.run_all([Attempt(Revision.of_release(replayer.engine, good), "good")])
        changed = changed or differences(runs, [len(runs) - 1, len(runs) - 2])
    replay = searches.add_to(dataclasses.replace(replay, differences=tuple(changed)), launches, good)
    if replayer.workload.script is not None and not any(run.stage for run in runs):  # it started no engine
        replay = dataclasses.replace(replay, assumed=(), unread=())

    replay = dataclasses.replace(replay, runs=tuple(runs), changes=tuple(changes))
    chosen = None if plan.is_asked else [revision for revision, _ in launches]
    return with_verdict(replay, report, replayer, chosen, notes)


def with_verdict(
    replay: Replay, report: Report, replayer: Replayer, chosen: Sequence[Revision] | None, notes: list[str]
) -> Replay:
    """Add what the runs say of the report's error. `chosen` are the revisions, unless the user has named them."""
    doubt = None
    if not replayer.machine.gpu_known:
        doubt = "The GPU is assumed, and the crash may depend on it."
    elif not replayer.models:
        doubt = "The model is not the reporter's, and the crash may depend on it."
    elif chosen is not None and not any(map(replayer.is_the_reporters, chosen)):
        doubt = "A dev build may have a fault that no release has."
    elif chosen is not None and has_uncommitted_changes(report, replayer.engine):
        doubt = "The reporter's build had uncommitted changes, on which the crash may depend."
    unknown = tuple(map(flag_of, replayer.launch.unknown))
    first = [run for run in replay.runs if run.purpose == "launch"]
    verdict, why = verdict_on(report, first, unknown, doubt, is_fixed=bool(replay.fixed_in))
    if why:
        notes.append(why)
    return dataclasses.replace(replay, verdict=verdict, command=replayer.command)
