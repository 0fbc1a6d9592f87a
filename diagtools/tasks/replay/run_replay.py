"""Replay a report's launch: choose the releases, fetch the model's files, run, and draw the verdict."""

from __future__ import annotations

import dataclasses
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from diagtools.engines.engine import Server
from diagtools.engines.registry import SERVERS
from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.redact import Redactor
from diagtools.facts.report import Report
from diagtools.ingest.parse.given import with_given
from diagtools.tasks.replay.fix_search import options_to_drop, search_releases
from diagtools.tasks.replay.replay import Replay, Run, Verdict
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch, flag_of, launch_of
from diagtools.tasks.replay.replayer import Replayer
from diagtools.tasks.replay.simulated_gpus import rank_count, simulated_machine
from diagtools.tasks.replay.verdict import why_undecided
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.hub_model import hub_model, repository_of
from diagtools.upstream.release_list import list_releases
from diagtools.util.errors import InputError, checked_time_limit
from diagtools.util.text import code

_SECONDS_A_RUN = 600
_MOST_RANKS = 1024
_DRAFT_MODELS = ("speculative_config.model", "speculative_draft_model_path", "speculative_draft_model")


class _NotReplayableError(Exception):
    """The message is a sentence that says why."""


def replay_launch(
    report: str | Diagnosis,
    *,
    model_dir: str | Path | None = None,
    release: str | None = None,
    find_fix: bool = False,
    given: Mapping[str, object] | None = None,
    time_limit: float | None = None,
    redact: bool = True,
    progress: bool = False,
) -> Replay:
    """Start a report's launch on the reporter's release, or on `release` (`vllm==0.26.0`), on a simulated machine."""
    facts = (report if isinstance(report, Diagnosis) else diagnose(report, redact=redact)).report
    return replay_report(
        with_given(facts, given or {}),
        model_dir=model_dir,
        release=release,
        find_fix=find_fix,
        time_limit=time_limit,
        redactor=Redactor() if redact else None,
        progress=progress,
    )


def replay_report(
    report: Report,
    *,
    model_dir: str | Path | None = None,
    release: str | None = None,
    find_fix: bool = False,
    time_limit: float | None = None,
    redactor: Redactor | None = None,
    progress: bool = False,
) -> Replay:
    """Replay the launch in a report's facts. `time_limit` is for each run. Raises InputError for a bad argument."""
    limit = checked_time_limit(time_limit) or _SECONDS_A_RUN
    folder = _checked_folder(model_dir)
    engine, asked = _checked_release(release, report)
    error = report.root_error
    replay = Replay((), engine=engine and engine.name, reported_error=error and error.headline)
    try:
        if engine is None:
            raise _NotReplayableError("The report shows no launch of vLLM or SGLang.")
        replay = _replay(replay, report, engine, asked, folder, find_fix, limit, progress)
    except _NotReplayableError as reason:
        run = Run({}, "not-run", why=str(reason))
        replay = dataclasses.replace(replay, runs=(run,), verdict="incomplete" if error else None)
    return redactor.data(replay) if redactor else replay


def _replay(
    replay: Replay,
    report: Report,
    engine: Server,
    asked: str | None,
    folder: Path | None,
    find_fix: bool,
    time_limit: float,
    progress: bool,
) -> Replay:
    if report.platform not in (None, "cuda") and report.system.gpus != ():
        raise _NotReplayableError(f"The report is from {report.platform}, and only CUDA is simulated.")
    if sys.platform != "linux":
        raise _NotReplayableError("A replay needs Linux, since Triton has no wheel for another system.")
    notes: list[str] = []
    printed = report.system.package(engine.package).value
    releases = [asked] if asked else _releases_for(engine, printed, notes)
    launch = launch_of(report)
    if (ranks := rank_count(launch.options)) > _MOST_RANKS:
        raise _NotReplayableError(f"The launch has {ranks} ranks, and at most {_MOST_RANKS} are simulated.")
    machine, assumed = simulated_machine(report, ranks)
    if launch.unknown:
        flags = ", ".join(code(flag_of(name)) for name in launch.unknown)
        assumed.append(f"The report does not show the value of {flags}, so the default is used.")
    launch, models, lacks_model = _models(launch, folder, notes, progress)
    cuda = re.match(r"\d{2}\.\d", report.system.torch_cuda.value or "")
    replayer = Replayer(
        engine,
        launch,
        machine,
        models,
        lacks_model,
        reported=report.root_error,
        reported_release=str(release_of(printed)) if release_of(printed) else None,
        reported_versions={name: fact.value for name, fact in report.system.packages.items() if fact.value},
        cuda=cuda[0] if cuda else "12.9",
        time_limit=time_limit,
        progress=progress,
    )
    runs = [replayer.run(release) for release in releases]
    replay = dataclasses.replace(
        replay, runs=tuple(runs), machine=machine, assumed=tuple(assumed), command=replayer.command
    )
    fixed_in = None
    if find_fix:
        further, fixed_in = _find_fix(replayer, replay, notes)
        runs += further
    verdict = _verdict(report, replayer, runs[: len(releases)], fixed_in, notes)
    fix = {engine.package: fixed_in} if fixed_in else {}
    return dataclasses.replace(replay, runs=tuple(runs), verdict=verdict, fixed_in=fix, notes=tuple(notes))


def _checked_folder(model_dir: str | Path | None) -> Path | None:
    if model_dir is None:
        return None
    folder = Path(model_dir).expanduser()
    if not any((folder / name).is_file() for name in ("config.json", "params.json")):
        raise InputError(f"{model_dir} is not a folder with a model's config.json")
    return folder


def _checked_release(release: str | None, report: Report) -> tuple[Server | None, str | None]:
    engine = SERVERS.get(report.engine or "")
    if release is None:
        return engine, None
    package, _, version = (part.strip() for part in release.partition("=="))
    named = SERVERS.get(package.lower())
    if named is None or parse_version(version) is None:
        raise InputError(f"a release is named as vllm==0.26.0 or sglang==0.5.10, not {release!r}")
    if engine and engine is not named:
        raise InputError(f"the launch is of {engine.title}, and the release is of {named.title}")
    if Version(version) < Version(named.oldest_replayed):
        raise InputError(f"{named.title} is replayed from {named.oldest_replayed} on")
    return named, Version(version).public


def _releases_for(engine: Server, printed: str | None, notes: list[str]) -> list[str]:
    """Return the reporter's release or, for a dev build, the releases on either side."""
    version = parse_version(printed)
    hint = f"`--release {engine.package}==X` names a release to replay on."
    if version is None or (not release_of(printed) and version.release[:2] in ((0, 0), (0, 1))):
        raise _NotReplayableError(f"The report does not say which release of {engine.title} it ran. {hint}")
    if version.release < Version(engine.oldest_replayed).release[:2]:
        raise _NotReplayableError(f"{engine.title} is replayed from {engine.oldest_replayed} on. {hint}")
    if release := release_of(printed):
        return [str(release)]
    releases = _releases(engine, notes)
    public = Version(version.public)
    either_side = [*[r for r in releases if r <= public][-1:], *[r for r in releases if r > public][:1]]
    if not either_side:
        raise _NotReplayableError(f"{code(str(printed))} is a dev build, and the releases could not be listed.")
    notes.append(f"{code(str(printed))} is a dev build, so the releases on either side of it were run.")
    return [str(release) for release in either_side]


def _releases(engine: Server, notes: list[str]) -> list[Version]:
    releases, problem = list_releases(engine.package)
    if problem:
        notes.append(f"The list of releases may lack some: {problem}.")
    return [release for release in releases if release >= Version(engine.oldest_replayed)]


def _models(
    launch: ReplayedLaunch, folder: Path | None, notes: list[str], progress: bool
) -> tuple[ReplayedLaunch, dict[str, tuple[str, Path]], str | None]:
    """Return the launch, the files of its models, and why the main model's are missing if they are."""

    def files_of(model: str, revision: str | None = None) -> Path:
        repository = repository_of(model)
        if repository is None:
            raise UnavailableError("it is a folder on the reporter's machine")
        return hub_model(repository, revision, progress=progress)

    hint = "`--model-dir` names a folder with its config.json"
    if launch.model is None and folder is None:
        return launch, {}, f"the report does not name its model; {hint}"
    name = launch.model or "model"
    try:
        models = {"model": (name, folder or files_of(name, launch.options.get("revision")))}
    except UnavailableError as error:
        return launch, {}, f"the files of {code(name)} are missing, since {error}; {hint}"
    for option in _DRAFT_MODELS:
        if draft := launch.options.get(option):
            try:
                models[option] = models["model"] if draft == name else (draft, files_of(draft))
            except UnavailableError as error:
                notes.append(
                    f"Speculative decoding was left out: the files of {code(draft)} are missing, since {error}."
                )
                kept = {key: value for key, value in launch.options.items() if not key.startswith("speculative")}
                dropped = [flag_of(key) for key in launch.options if key not in kept]
                launch = dataclasses.replace(launch, options=kept, ignored=(*launch.ignored, *dropped))
    return launch, models, None


def _find_fix(replayer: Replayer, replay: Replay, notes: list[str]) -> tuple[list[Run], str | None]:
    """Return the further runs, and the first release that started."""
    card = replayer.machine

    def too_large(run: Run) -> bool:
        return card.memory_known and max(run.weights_gib, default=0) > card.memory_gib

    def starts(run: Run) -> bool:
        return run.outcome == "started" and not too_large(run)

    def fails(run: Run) -> bool:
        return run.outcome in ("same-error", "other-error") or too_large(run)

    def is_the_reported_failure(run: Run) -> bool:
        if replayer.reported is None:
            return fails(run)
        return run.outcome == "same-error" or (too_large(run) and "out of memory" in replayer.reported.message)

    failed = next((run for run in reversed(replay.runs) if is_the_reported_failure(run)), None)
    if failed is None or failed.release is None:
        notes.append("No fix was looked for, since the launch did not fail as reported.")
        return [], None
    done = {run.release: run for run in replay.runs}
    runs: list[Run] = []
    if not starts(replay.runs[-1]):
        later = [
            str(r) for r in _releases(replayer.engine, notes) if r > Version(failed.release) and str(r) not in done
        ]
        runs = search_releases(later, lambda release: replayer.run(release, "release"), starts, fails)
    started = [Version(run.release) for run in (*replay.runs, *runs) if run.release and starts(run)]
    first = min((release for release in started if release > Version(failed.release)), default=None)
    for name in options_to_drop(replayer.launch.typed, replayer.passed):
        runs.append(replayer.run(failed.release, "workaround", without=name))
    if replayer.skew:
        runs.append(replayer.run(failed.release, "workaround", own_pins=True))
    return runs, first and str(first)


def _verdict(
    report: Report, replayer: Replayer, runs: list[Run], fixed_in: str | None, notes: list[str]
) -> Verdict | None:
    if report.root_error is None:
        return None
    if any(run.outcome == "same-error" for run in runs):
        return "reproduced-and-fixed" if fixed_in else "reproduced"
    unknown = tuple(map(flag_of, replayer.launch.unknown))
    reason = next(filter(None, (why_undecided(report, run, unknown) for run in runs)), None)
    if reason is None and not replayer.machine.gpu_known:
        reason = "The GPU is assumed, and the crash may depend on it."
    if reason is None and len(runs) > 1:
        reason = "A dev build may have a fault that neither release has."
    if reason is None:
        return "not-reproduced"
    notes.append(reason)
    return "incomplete"
