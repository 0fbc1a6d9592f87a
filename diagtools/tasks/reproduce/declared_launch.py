"""Run one path of a scenario that only declares a launch. A replay does the work, and the failure's rule judges it."""

from __future__ import annotations

import dataclasses
import platform
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

from diagtools.analysis.matching.catalogue import example_of, file_of
from diagtools.analysis.matching.failure import Failure, LaunchScenario
from diagtools.engines.registry import SERVERS
from diagtools.tasks.replay import replay
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.replayed_launch import DRAFT_MODELS, ReplayedLaunch
from diagtools.tasks.replay.replayer import Replayer
from diagtools.tasks.replay.requests.given_workload import given_workload, launch_for
from diagtools.tasks.replay.simulated_gpus import rank_count, simulated_machine
from diagtools.tasks.reproduce.pythons import processor
from diagtools.tasks.reproduce.reproduction import RunError
from diagtools.tasks.triage.diagnose import diagnose
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.environment.prerequisites import check_prerequisites
from diagtools.upstream.environment.shared_torch import TORCH
from diagtools.util.errors import InputError
from diagtools.util.text import code, listing

MODELS = "models"  # in the failure's folder


def run_launch(
    failure: Failure, release: str, settings: Mapping[str, Any], time_limit: float | None, *, progress: bool
) -> dict[str, Any]:
    """Start the failure's launch on a release, and return the fields of its Run. Raises UnavailableError."""
    scenario = failure.launch_scenario
    assert scenario
    replayer = replayer_of(scenario, settings, file_of(failure, MODELS).parent, example_of(failure.id))
    replayer.time_limit = time_limit or replayer.time_limit
    replayer.progress = progress
    run = replayer.run(release)
    if run.outcome == "not-run":
        raise UnavailableError((run.why or "").rstrip("."))
    observed = {"command": replayer.command, "gpu": scenario.gpu, "stage": run.stage, **run.chosen}
    return {
        **_judged(failure, run, replayer),
        "evidence": "released-code",
        "machine": {"cpu": processor(), "python": platform.python_version(), "torch": TORCH},
        "observed": observed,
        "error": RunError(run.error.type, run.error.message, run.error.traceback) if run.error else None,
        "seconds": run.seconds,
        "stand_ins": (f"The machine, {code(scenario.gpu)}, and a model with no weights.", *run.stand_ins),
        "log": (
            *([f"$ {replayer.command}"] if replayer.command else ()),
            *(f"{one.name} {one.sent} -> {one.status or 'no answer'}" for one in run.requests if not one.is_ours),
        ),
    }


def replayer_of(scenario: LaunchScenario, settings: Mapping[str, Any], folder: Path, example: str) -> Replayer:
    """Return the scenario's launch, ready to run. The root error of `example` is the one to look for."""
    engine = SERVERS[scenario.package or ""]
    check_prerequisites()
    command = Template(scenario.command).safe_substitute(settings) or f"{engine.name} serve"
    report = diagnose(command, redact=False, given={"gpu": scenario.gpu, **scenario.facts}).report
    if report.engine != engine.name:
        raise UnavailableError(f"{code(command)} is not a launch of {engine.title}")
    files = {name: folder / file for name in ("request", "client", "script") if (file := getattr(scenario, name))}
    try:
        workload = given_workload(Options(say=scenario.say, **files), (), engine.name)
    except InputError as error:
        raise UnavailableError(str(error)) from error
    launch = launch_for(report, workload)
    return Replayer(
        engine,
        # A release that lacks one of the flags must not start without it, and pass for the fix.
        dataclasses.replace(launch, strict=True),
        simulated_machine(report, rank_count(launch.options))[0],
        _models(launch, folder / MODELS),
        lacks_model=None,
        reported=diagnose(example, redact=False).report.root_error,
        reported_revision=None,
        reported_versions={},
        workload=workload,
        python=scenario.python,
    )


def folder_name(model: str) -> str:
    """Return the name of a model's folder under `models`: the last part of its name in the launch."""
    return Path(model).name


def _models(launch: ReplayedLaunch, models: Path) -> dict[str, tuple[str, Path]]:
    names = {"model": launch.model, **{option: launch.options.get(option) for option in DRAFT_MODELS}}
    found = {option: (name, models / folder_name(name)) for option, name in names.items() if name}
    for _, folder in found.values():
        if not folder.is_dir():
            raise UnavailableError(f"the failure's folder has no {code(f'{MODELS}/{folder.name}')}")
    return found


def _what_went_well(run: replay.Run) -> str:
    if run.script:
        return f"the {run.subject} passed"
    if statuses := dict.fromkeys(request.status for request in run.requests if not request.is_ours):
        return f"the server answered with {listing(statuses)}, and lived on"
    return "the server started and answered a request"


def _judged(failure: Failure, run: replay.Run, replayer: Replayer) -> dict[str, Any]:
    if run.outcome == "started" and not run.ignored:
        return {"outcome": "healthy", "summary": _what_went_well(run)}
    if run.error and run.outcome in ("same-error", "other-error"):
        # Only with a module is a class of any name, such as OutOfResources, read as an error.
        traceback = run.error.traceback.replace(f"\n{run.error.type}", f"\nmodule.{run.error.type}", 1)
        told = diagnose(f"{traceback}\n", redact=False)
        if any(found.id == failure.id and found.explains_root_error for found in told.findings):
            at_the_start = f"the launch stopped in the {run.stage} stage"
            summary = at_the_start if run.subject == "launch" else f"the {run.subject} failed"
            return {"outcome": "failure-seen", "saw": "reported-error", "summary": summary}
    if run.stage == "arguments":
        reason = "this release does not take the launch's flags"
        return {"outcome": "not-applicable", "summary": reason, "reason": reason}
    if run.outcome == "started":
        reason = f"it started, but a replay does not pass on {code(run.ignored[0])}"
    elif run.outcome == "reached-site":
        reason = "it came to the kernel of the report, which cannot fail in a replay"
    elif run.outcome == "hung":
        reason = f"it hung in the {run.stage} stage"
    elif run.outcome == "simulation-stopped":
        reason = f"the simulation stopped it: {run.why}".rstrip(".")
    else:
        reason = f"it stopped in the {run.stage} stage, on an error that the rule does not know"
    return {"outcome": "other-error", "summary": reason, "reason": reason}
