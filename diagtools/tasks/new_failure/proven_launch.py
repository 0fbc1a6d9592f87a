"""From a report to a launch that fails on one release and starts on another, with as few model files as will do."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from diagtools.analysis.matching.failure import LaunchScenario
from diagtools.facts.client_request import ClientRequest
from diagtools.facts.redact import Redactor
from diagtools.ingest.parse.requests.in_sources import asked_in
from diagtools.ingest.parse.requests.request_file import as_json
from diagtools.tasks.new_failure.skeleton import write_folder
from diagtools.tasks.replay.model.launch_models import checked_model_folder, models_of
from diagtools.tasks.replay.model.model_copy import VOCABULARIES, copy_name, copy_own_files
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.replayer import MADE_UP_MODEL
from diagtools.tasks.replay.requests.given_workload import given_workload, launch_for
from diagtools.tasks.replay.requests.workload import Workload
from diagtools.tasks.replay.run_replay import replay_report
from diagtools.tasks.reproduce.declared_launch import MODELS, folder_name, replayer_of
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import using_cache
from diagtools.upstream.environment.prerequisites import check_prerequisites

_REQUEST, _SCRIPT = "request.json", "script.py"


@dataclass(frozen=True)
class Proof:
    """What replays showed of a report. Without a `scenario`, `why_not` says why."""

    scenario: LaunchScenario | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # by their path in the failure's folder
    why_not: str = ""
    fixed_in: dict[str, str] = field(default_factory=dict)
    workarounds: tuple[str, ...] = ()


@using_cache()
def prove(diagnosis: Diagnosis, example: str, options: Options, redactor: Redactor) -> Proof:
    """Replay the report and look for its fix. Then run the pair as the new failure will declare it."""
    report, model_dir = diagnosis.report, checked_model_folder(options.model_dir)
    if report.engine is None:
        return Proof(why_not="the report shows no launch")
    workload = given_workload(options, asked_in(diagnosis.sources, report.engine).blocks, report.engine)
    launch = launch_for(report, workload)
    try:
        check_prerequisites(needs_hub=model_dir is None and launch.model is not None)
    except UnavailableError as lack:
        return Proof(why_not=str(lack))
    _, models, lacks_model = models_of(launch, model_dir, None, [], progress=True)
    if lacks_model and launch.model and workload.script is None:
        return Proof(why_not=lacks_model)
    options = replace(options, find_fix=True, releases_only=True)
    replay = replay_report(report, options, sources=diagnosis.sources, redactor=redactor, progress=True)
    if replay.verdict != "reproduced-and-fixed":
        return Proof(why_not=_why_no_pair(replay), workarounds=replay.workarounds)
    whole = _files(dict(models.values()))
    small = {path: content for path, content in whole.items() if not _is_large(path)}
    for scenario, kept in _with_the_workload(_scenario(replay), replay, workload, redactor):
        for files in (small, whole) if small != whole else (small,):
            if _holds(scenario, files | kept, example):
                return Proof(scenario, files | kept, fixed_in=replay.fixed_in, workarounds=replay.workarounds)
    why_not = "it fails only with more of the reporter's environment, or of their own words, than a failure keeps"
    return Proof(why_not=why_not, fixed_in=replay.fixed_in, workarounds=replay.workarounds)


def _with_the_workload(
    scenario: LaunchScenario, replay: Replay, workload: Workload, redactor: Redactor
) -> Iterator[tuple[LaunchScenario, dict[str, bytes]]]:
    """Yield the scenario with its redacted script or request, and the file of that. The smallest comes first."""
    run = next(run for run in replay.runs if run.outcome == "same-error")
    scenario = replace(scenario, say=replay.said.text if replay.said else None)
    if source := workload.script or workload.client:
        is_the_reporters = any(block.has_run for block in replay.blocks)
        content = redactor.text(source, keeps_prompts=not is_the_reporters).encode(errors="replace")
        if workload.script:
            yield replace(scenario, script=_SCRIPT, command=""), {_SCRIPT: content}
        else:
            yield replace(scenario, client=_SCRIPT), {_SCRIPT: content}
    elif run.subject == "request":
        failed = next((place for place, one in enumerate(run.requests) if one.has_failed), len(run.requests) - 1)
        sent = [ClientRequest(one.method, one.path, one.sent, one.copies) for one in run.requests[: failed + 1]]
        for text in dict.fromkeys((as_json(sent[-1:]), as_json(sent))):
            yield replace(scenario, request=_REQUEST), {_REQUEST: f"{text}\n".encode(errors="backslashreplace")}
    else:
        yield scenario, {}


def _why_no_pair(replay: Replay) -> str:
    if replay.verdict == "reproduced":
        return "a replay gave the error, but no later release was without it"
    why = replay.runs[0].why or next(reversed(replay.notes), "")
    return f"a replay did not give the error. {why}".rstrip(". ")


def _scenario(replay: Replay) -> LaunchScenario:
    """The broken release is the last that was seen to fail before the fix."""
    ((package, fixed),) = replay.fixed_in.items()
    failed = [Version(run.release) for run in replay.runs if run.release and run.outcome == "same-error"]
    machine = replay.machine
    assert machine
    # Where the report names no model, the replay makes one up again.
    command = re.sub(rf"(?: --model-path)? {MADE_UP_MODEL}", "", replay.command or "")
    return LaunchScenario(
        package,
        broken=str(max(release for release in failed if release < Version(fixed))),
        fixed=fixed,
        command=command,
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
            replayer = replayer_of(scenario, {}, folder, example)
        except UnavailableError:
            return False
        replayer.progress = True
        if replayer.run(scenario.broken).outcome != "same-error":
            return False
        fixed = replayer.run(scenario.fixed)
        return fixed.outcome == "started" and not fixed.ignored
