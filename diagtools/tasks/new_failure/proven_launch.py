"""From a report to a launch that fails on one release and starts on another, with as few model files as will do."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from diagtools.analysis.matching.failure import LaunchScenario
from diagtools.facts.redact import Redactor
from diagtools.facts.report import Report
from diagtools.tasks.new_failure.skeleton import write_folder
from diagtools.tasks.replay.launch_models import models_of
from diagtools.tasks.replay.model_copy import VOCABULARIES, copy_name, copy_own_files
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.replayed_launch import launch_of
from diagtools.tasks.replay.run_replay import replay_report
from diagtools.tasks.reproduce.declared_launch import MODELS, folder_name, replayer_of
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import using_cache
from diagtools.upstream.environment.prerequisites import check_prerequisites


@dataclass(frozen=True)
class Proof:
    """What replays showed of a report. Without a `scenario`, `why_not` says why."""

    scenario: LaunchScenario | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # by their path in the failure's folder
    why_not: str = ""
    fixed_in: dict[str, str] = field(default_factory=dict)
    workarounds: tuple[str, ...] = ()


@using_cache()
def prove(report: Report, example: str, model_dir: Path | None, redactor: Redactor | None) -> Proof:
    """Replay the report and look for its fix. Then run the pair as the new failure will declare it."""
    if report.engine is None:
        return Proof(why_not="the report shows no launch")
    try:
        check_prerequisites(needs_hub=model_dir is None)
    except UnavailableError as lack:
        return Proof(why_not=str(lack))
    _, models, lacks_model = models_of(launch_of(report), model_dir, None, [], progress=True)
    if lacks_model:
        return Proof(why_not=lacks_model)
    options = Options(model_dir=model_dir, find_fix=True, releases_only=True)
    replay = replay_report(report, options, redactor=redactor, progress=True)
    if replay.verdict != "reproduced-and-fixed":
        return Proof(why_not=_why_no_pair(replay), workarounds=replay.workarounds)
    scenario, whole = _scenario(replay), _files(dict(models.values()))
    small = {path: content for path, content in whole.items() if not _is_large(path)}
    for files in (small, whole) if small != whole else (small,):
        if _holds(scenario, files, example):
            return Proof(scenario, files, fixed_in=replay.fixed_in, workarounds=replay.workarounds)
    why_not = "the launch fails only with more of the reporter's environment than a failure declares"
    return Proof(why_not=why_not, fixed_in=replay.fixed_in, workarounds=replay.workarounds)


def _why_no_pair(replay: Replay) -> str:
    if replay.verdict == "reproduced":
        return "a replay gave the error, but no later release started"
    why = replay.runs[0].why or next(reversed(replay.notes), "")
    return f"a replay did not give the error. {why}".rstrip(". ")


def _scenario(replay: Replay) -> LaunchScenario:
    """The broken release is the last that was seen to fail before the fix."""
    ((package, fixed),) = replay.fixed_in.items()
    failed = [Version(run.release) for run in replay.runs if run.release and run.outcome == "same-error"]
    machine = replay.machine
    assert machine and replay.command
    return LaunchScenario(
        package,
        broken=str(max(release for release in failed if release < Version(fixed))),
        fixed=fixed,
        command=replay.command,
        gpu=f"{machine.count} x {machine.gpu}",
        facts={"multicast": "yes" if machine.multicast else "no"} if machine.count > 1 else {},
        contrast="release",
    )


def _files(models: dict[str, Path]) -> dict[str, bytes]:
    files = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, folder in models.items():
            copy = Path(scratch, copy_name(name))
            copy_own_files(folder, copy, with_templates=False)
            for file in filter(Path.is_file, copy.rglob("*")):
                files[f"{MODELS}/{folder_name(copy.name)}/{file.relative_to(copy)}"] = file.read_bytes()
    return files


def _is_large(path: str) -> bool:
    return ".safetensors" in path or Path(path).name in (*VOCABULARIES, "tokenizer_config.json")


def _holds(scenario: LaunchScenario, files: dict[str, bytes], example: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "failure")
        write_folder(folder, files)
        try:
            replayer = replayer_of(scenario, {}, folder / MODELS, example)
        except UnavailableError:
            return False
        replayer.progress = True
        if replayer.run(scenario.broken).outcome != "same-error":
            return False
        fixed = replayer.run(scenario.fixed)
        return fixed.outcome == "started" and not fixed.ignored
