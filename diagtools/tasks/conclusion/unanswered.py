"""Why a report has no answer yet, and so who must act."""

from __future__ import annotations

import re

from diagtools.analysis.clues.crash import is_device_fault
from diagtools.tasks.conclusion.conclusion import Verdict, Why
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.examined_report import ExaminedReport

_BY_KIND: dict[str, Why] = {"wrong-output": "values", "slow": "speed", "hang": "hang"}
_OUT_OF_MEMORY = re.compile(r"(?i)(?:CUDA|HIP|GPU) out of memory|OutOfMemoryError")


def why_unanswered(diagnosis: ExaminedReport, replay: Replay | None) -> tuple[Verdict, Why]:
    """Return `needs-reporter`, `needs-gpu` or `unknown`, and the reason."""
    report, kind = diagnosis.report, diagnosis.report_kind
    has_a_launch = bool(report.launches) or report.shows_launch
    if report.root_error is None and (report.errors or kind in ("crash", "install")) and kind != "hang":
        # With neither its traces nor a picture, the error may well be there in words that we cannot read.
        is_missing = bool(report.errors) or "picture" in report.enclosures
        return ("needs-reporter" if is_missing else "unknown"), "no-error"
    if kind == "other" and report.root_error is None and not (has_a_launch or "request" in report.enclosures):
        return "unknown", "nothing-to-run"
    if why := _why_only_a_gpu(diagnosis):
        return "needs-gpu", why
    if not has_a_launch and report.root_error and {"script", "command"}.isdisjoint(report.enclosures):
        return ("unknown", "nothing-to-run") if kind == "install" else ("needs-reporter", "no-launch")
    if replay is None:
        can_be_run = has_a_launch and report.platform in (None, "cuda")
        return "unknown", "not-run" if can_be_run else "nothing-to-run"
    return _after_the_runs(diagnosis, replay)


def _after_the_runs(diagnosis: ExaminedReport, replay: Replay) -> tuple[Verdict, Why]:
    has_an_error = diagnosis.report.root_error is not None
    outcomes = {run.outcome for run in replay.runs if run.purpose == "launch"}
    if "reached-site" in outcomes:
        return "needs-gpu", "kernel"
    sent_a_request = any(run.subject == "request" for run in replay.runs)
    if outcomes == {"started"} and not (has_an_error or sent_a_request):
        return "unknown", "not-reproduced"
    failed_before_the_model = outcomes == {"other-error"} and replay.runs[0].stage == "arguments"
    if replay.lacks_model and not failed_before_the_model:
        # Its prose most often names the model, which a triager can read and we cannot.
        return "unknown", "no-model" if replay.lacks_model == "reporter" else "model-files"
    if outcomes <= {"not-run"}:
        return "unknown", "nothing-to-run"
    if not has_an_error:
        return "unknown", "not-reproduced"
    if diagnosis.clues.phase in ("compile", "graph capture"):
        return "needs-gpu", "graphs"
    if diagnosis.clues.phase == "import" or diagnosis.report_kind == "install":  # it is in the reporter's environment
        return "needs-reporter", "not-reproduced"
    return "needs-gpu", "not-reproduced" if outcomes & {"started", "other-error"} else "simulation-stopped"


def _why_only_a_gpu(diagnosis: ExaminedReport) -> Why | None:
    report, error = diagnosis.report, diagnosis.report.root_error
    if report.platform not in (None, "cuda", "cpu") and diagnosis.report_kind != "install":
        return "platform"
    if error and _OUT_OF_MEMORY.search(error.headline):
        return "memory"
    if error and is_device_fault(error):
        return "kernel"
    if error and diagnosis.report_kind != "hang":
        return None
    if diagnosis.report_kind == "hang" and not (error or diagnosis.stall or report.launches):
        return None  # it may be in a client or a router
    return _BY_KIND.get(diagnosis.report_kind)
