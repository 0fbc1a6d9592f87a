"""From a report to a launch that is ready to run: its machine, its model's files, and what had to be assumed."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path

from diagtools.engines.engine import Server
from diagtools.facts.launch import flag_of
from diagtools.facts.report import Report
from diagtools.tasks.replay.model.launch_models import models_of, taken_for, who_has
from diagtools.tasks.replay.release_choice import NotReplayableError
from diagtools.tasks.replay.replay import Replay, Run, Verdict
from diagtools.tasks.replay.replay_options import reported_revision
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch
from diagtools.tasks.replay.replayer import USUAL_CUDA, Replayer
from diagtools.tasks.replay.requests.given_workload import launch_for
from diagtools.tasks.replay.requests.workload import Workload
from diagtools.tasks.replay.simulated_gpus import rank_count, simulated_machine
from diagtools.tasks.replay.verdict import may_matter
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.environment.prerequisites import check_prerequisites
from diagtools.util.text import code

NO_LAUNCH = "The report shows no launch of vLLM or SGLang."
_MOST_RANKS = 1024


def replayable_launch(report: Report, workload: Workload, model_dir: Path | None) -> ReplayedLaunch:
    """Return the report's launch. Raises NotReplayableError or UnavailableError if it cannot run here."""
    if report.platform not in (None, "cuda") and report.system.gpus != () and workload.script is None:
        raise NotReplayableError(f"The report is from {report.platform}, and only CUDA is simulated.")
    launch = launch_for(report, workload)
    check_prerequisites(needs_hub=model_dir is None and launch.model is not None)
    return launch


def not_run(replay: Replay, reason: NotReplayableError | UnavailableError) -> Replay:
    """Return a replay that says why nothing ran."""
    why = str(reason) if isinstance(reason, NotReplayableError) else f"It cannot run here: {reason}."
    verdict: Verdict | None = "incomplete" if replay.reported_error is not None else None
    return dataclasses.replace(replay, runs=(Run({}, "not-run", why=why),), verdict=verdict)


def prepared(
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
    # What was assumed goes to the reporter too. Our own flags belong in the notes, which only the triager sees.
    if not machine.gpu_known:
        notes.append("`--set gpu=...` names the GPUs.")
    elif not machine.memory_known:
        notes.append("`--set 'gpu=NAME 48GB'` gives the GPUs' memory.")
    if launch.unknown:
        flags = ", ".join(code(flag_of(name)) for name in launch.unknown)
        assumed.append(f"The report does not show the value of {flags}, so the default is used.")
    unread = [f"the value of {code(flag)}" for flag in map(flag_of, launch.unknown) if may_matter(flag)]
    if report.unread_launch and not report.shows_launch:
        assumed.append(f"{report.unread_launch} The replay is without it.")
        unread = [*report.launches[0].unread, *unread]
    launch, models, lacks_model = models_of(launch, *folders, notes, progress)
    for name, files in dict.fromkeys(models.values()):
        if files not in folders and (published := taken_for(name)):
            assumed.append(f"The model is taken to be {code(published)}, by the name of its folder.")
    if launch.model is None and not models:
        lacks_model = None
        assumed.append("The report names no model, so a small Llama is made up.")
        notes.append("A model folder (`--model-dir`) gives the real model.")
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
    replay = dataclasses.replace(replay, machine=machine, assumed=tuple(assumed), unread=tuple(unread))
    return dataclasses.replace(replay, lacks_model=None if models else who_has(launch.model)), replayer
