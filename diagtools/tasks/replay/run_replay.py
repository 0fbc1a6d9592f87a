"""Replay a report's launch: choose the revisions, fetch the model's files, run, and draw the verdict."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from diagtools.engines.engine import Server
from diagtools.engines.flashinfer import FLASHINFER
from diagtools.facts.launch import flag_of
from diagtools.facts.redact import Redactor
from diagtools.facts.report import Report
from diagtools.ingest.parse.given import with_given
from diagtools.tasks.replay import proposals
from diagtools.tasks.replay.change_verdict import prove
from diagtools.tasks.replay.confined_run import why_no_sandbox
from diagtools.tasks.replay.launch_models import checked_model_folder, models_of
from diagtools.tasks.replay.release_choice import NotReplayableError, good_release
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.tasks.replay.replay_request import (
    Request,
    asked_revisions,
    engine_of,
    has_uncommitted_changes,
    reported_revision,
    reporters_revisions,
    several,
)
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch, launch_of
from diagtools.tasks.replay.replayer import SECONDS_A_RUN, USUAL_CUDA, Attempt, Replayer
from diagtools.tasks.replay.searches import Searches
from diagtools.tasks.replay.simulated_gpus import rank_count, simulated_machine
from diagtools.tasks.replay.verdict import may_matter, verdict_on
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import using_cache
from diagtools.upstream.environment.prerequisites import check_prerequisites
from diagtools.upstream.revisions.revision import Revision
from diagtools.upstream.revisions.revision_finder import Finder
from diagtools.util.errors import InputError, checked_time_limit
from diagtools.util.text import code

_MOST_RANKS = 1024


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
    given: Mapping[str, object] | None = None,
    time_limit: float | None = None,
    redact: bool = True,
    progress: bool = False,
) -> Replay:
    """Start a report's launch on a simulated machine. The arguments are the flags of `diagtools replay`."""
    facts = (report if isinstance(report, Diagnosis) else diagnose(report, redact=redact)).report
    request = Request(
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
        time_limit=time_limit,
    )
    redactor = Redactor() if redact else None
    return replay_report(with_given(facts, given or {}), request, redactor=redactor, progress=progress)


@using_cache()
def replay_report(
    report: Report, request: Request, *, redactor: Redactor | None = None, progress: bool = False
) -> Replay:
    """Replay the launch in a report's facts. Raises InputError for a bad argument."""
    checked_time_limit(request.time_limit)
    folders = checked_model_folder(request.model_dir), checked_model_folder(request.draft_dir)
    if request.pr and request.patch:
        raise InputError("give a pull request or a patch, and not both")
    notes: list[str] = []
    finder = Finder([Path(folder).expanduser() for folder in request.git], notes, progress=progress)
    engine, error = engine_of(request, report, finder), report.root_error
    replay = Replay((), engine=engine.name if engine else None, reported_error=error.headline if error else None)
    try:
        if engine is None:
            raise NotReplayableError("The report shows no launch of vLLM or SGLang.")
        if report.platform not in (None, "cuda") and report.system.gpus != ():
            raise NotReplayableError(f"The report is from {report.platform}, and only CUDA is simulated.")
        launch = launch_of(report, sandboxed=why_no_sandbox() is None)
        check_prerequisites(needs_hub=folders[0] is None and launch.model is not None)
        plan = _plan(report, request, engine, finder, notes, progress)
        replay, replayer = _prepared(replay, report, engine, launch, folders, notes, progress)
        replayer.flashinfer, replayer.time_limit = plan.flashinfer, request.time_limit or SECONDS_A_RUN
        replay = _replayed(replay, report, plan, Searches(replayer, finder, request, [], notes))
    except (NotReplayableError, UnavailableError) as reason:
        why = str(reason) if isinstance(reason, NotReplayableError) else f"It cannot run here: {reason}."
        replay = dataclasses.replace(
            replay, runs=(Run({}, "not-run", why=why),), verdict="incomplete" if error else None
        )
    replay = dataclasses.replace(replay, notes=tuple(dict.fromkeys(notes)))
    return redactor.data(replay) if redactor else replay


@dataclasses.dataclass(frozen=True)
class _Plan:
    revisions: list[Revision]  # on which the launch is run as it is
    changes: list[proposals.Proposal]
    base: Revision | None  # of a patch, and under a pull request of FlashInfer's
    flashinfer: Revision | None
    is_asked: bool  # the user named the revisions


def _plan(report: Report, request: Request, engine: Server, finder: Finder, notes: list[str], progress: bool) -> _Plan:
    patch = proposals.read_patch(request.patch) if request.patch else None
    asked = asked_revisions(request, engine, finder)
    flashinfer = finder.find(FLASHINFER, str(request.flashinfer)) if request.flashinfer else None
    if flashinfer:
        notes.append(f"FlashInfer is {code(flashinfer.name)}, in place of the one that the engine pins.")
    changes = [proposals.of_pull_request(finder, engine, words) for words in dict.fromkeys(request.pr)]
    needs_base = patch is not None or any(change.before.project == FLASHINFER for change in changes)
    revisions = asked
    if not asked and (needs_base or not changes):
        revisions = reporters_revisions(report, engine, None if request.releases_only else finder, notes)
    base = revisions[0] if needs_base else None
    if base and patch is not None:
        changes = [proposals.of_patch(base, patch, progress=progress)]
    return _Plan(asked[1:] if base else revisions, changes, base, flashinfer, is_asked=bool(asked or request.pr))


def _prepared(
    replay: Replay,
    report: Report,
    engine: Server,
    launch: ReplayedLaunch,
    folders: tuple[Path | None, Path | None],  # of the model, and of its draft
    notes: list[str],
    progress: bool,
) -> tuple[Replay, Replayer]:
    """Return the replay with its machine and what had to be assumed, and the launch ready to run."""
    if (ranks := rank_count(launch.options)) > _MOST_RANKS:
        raise NotReplayableError(f"The launch has {ranks} ranks, and at most {_MOST_RANKS} are simulated.")
    machine, assumed = simulated_machine(report, ranks)
    if launch.unknown:
        flags = ", ".join(code(flag_of(name)) for name in launch.unknown)
        assumed.append(f"The report does not show the value of {flags}, so the default is used.")
    unread = [f"the value of {code(flag)}" for flag in map(flag_of, launch.unknown) if may_matter(flag)]
    if report.unread_launch and not report.shows_launch:
        assumed.append(f"{report.unread_launch} The replay is without it.")
        unread = [*report.launches[0].unread, *unread]
    launch, models, lacks_model = models_of(launch, *folders, notes, progress)
    if launch.model is None and not models:
        lacks_model = None
        assumed.append("The report names no model, so a small Llama is made up. `--model-dir` gives the real one.")
    cuda = re.match(r"\d{2}\.\d", report.system.torch_cuda.value or "")
    python = re.match(r"3\.\d{1,2}", report.system.python.value or "")
    replayer = Replayer(
        engine,
        launch,
        machine,
        models,
        lacks_model,
        reported=report.root_error,
        report=report,
        reported_revision=reported_revision(report, engine),
        reported_versions={name: fact.value for name, fact in report.system.packages.items() if fact.value},
        cuda=cuda[0] if cuda else USUAL_CUDA,
        python=python[0] if python else None,
        progress=progress,
    )
    return dataclasses.replace(replay, machine=machine, assumed=tuple(assumed), unread=tuple(unread)), replayer


def _replayed(replay: Replay, report: Report, plan: _Plan, searches: Searches) -> Replay:
    replayer, runs, notes = searches.replayer, searches.runs, searches.notes
    changes = prove(replayer, plan.changes, plan.base, runs)
    launches = [
        (proposal.before, runs[change.before])
        for proposal, change in zip(plan.changes, changes, strict=True)
        if proposal.before.project == replayer.engine
    ]
    attempts = [Attempt(revision, their_versions=replayer.is_the_reporters(revision)) for revision in plan.revisions]
    started = replayer.run_all(attempts)
    runs += started
    launches += zip(plan.revisions, started, strict=True)
    good = None if plan.is_asked or changes else good_release(replayer.engine, report.regression, notes)
    if good and good not in (revision.name for revision in plan.revisions):
        runs += replayer.run_all([Attempt(Revision.of_release(replayer.engine, good), "good")])
    replay = searches.add_to(replay, launches, good)

    doubt = None
    if not replayer.machine.gpu_known:
        doubt = "The GPU is assumed, and the crash may depend on it."
    elif not replayer.models:
        doubt = "The model is not the reporter's, and the crash may depend on it."
    elif not plan.is_asked and not any(replayer.is_the_reporters(revision) for revision, _ in launches):
        doubt = "A dev build may have a fault that no release has."
    elif not plan.is_asked and has_uncommitted_changes(report, replayer.engine):
        doubt = "The reporter's build had uncommitted changes, on which the crash may depend."
    unknown, first = tuple(map(flag_of, replayer.launch.unknown)), [run for run in runs if run.purpose == "launch"]
    verdict, why = verdict_on(report, first, unknown, doubt, is_fixed=bool(replay.fixed_in))
    notes += [why] if why else []
    return dataclasses.replace(
        replay, runs=tuple(runs), verdict=verdict, command=replayer.command, changes=tuple(changes)
    )
