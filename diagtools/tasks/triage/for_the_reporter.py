"""What of a diagnosis the reporter needs: its answers, and the few questions that would lead to one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from diagtools.analysis.clues.to_ask import ASK_LAUNCH, ASK_XID, TRY_THE_NEWEST
from diagtools.analysis.matching.catalogue import get_failure
from diagtools.analysis.matching.failure import Finding

if TYPE_CHECKING:
    from diagtools.tasks.triage.diagnosis import Diagnosis

MOST_QUESTIONS = 3
# It names no line, since it is shared with the rest.
LIVE_SECRET = (
    "The report holds what looks like a live token or key. It must be revoked: editing a post does not unpublish it."
)


def answer_of(diagnosis: Diagnosis) -> Finding | None:
    """Return the finding that may be given as the cause: the error's, or else a silent failure that fits."""
    if diagnosis.explanation or diagnosis.report_kind != "wrong-output":
        return diagnosis.explanation
    return next((finding for finding in diagnosis.findings if get_failure(finding.id).is_silent), None)


def questions(diagnosis: Diagnosis) -> list[str]:
    """Return the few things to ask for or to have tried, the most telling first."""
    report, clues = diagnosis.report, diagnosis.clues
    if known := answer_of(diagnosis):
        if known.confidence == "confirmed":
            return []
        open_ones = [f"Whether this holds: {one.question}." for one in known.conditions if one.holds is None]
        if known.version_status == "unknown" and known.fixed_in:
            open_ones.append("The version or commit that you run, and whether a release fails too.")
        return [*open_ones, *([ASK_LAUNCH] if open_ones and not report.shows_launch else [])][:MOST_QUESTIONS]
    if diagnosis.report_kind == "other" and not report.errors:
        return []  # it may be a question or a wish, and no checklist fits those
    wanted = list(clues.ask_if.values())
    # A symptom's own advice says how to narrow it down.
    if clues.rerun not in (None, TRY_THE_NEWEST) and not diagnosis.symptom:
        wanted.append(str(clues.rerun))
    missing = [question for question in clues.ask if not (diagnosis.symptom and question == ASK_XID)]
    # Without the error, nothing else is worth asking first.
    ordered = [*missing[:1], *wanted, *missing[1:]] if _lacks_its_error(diagnosis) else [*wanted, *missing]
    return ordered[:MOST_QUESTIONS]


def is_worth_posting(diagnosis: Diagnosis) -> bool:
    """Say whether the diagnosis alone has something that the reporter needs. A routine question is not enough."""
    clues, stall = diagnosis.clues, diagnosis.stall
    if answer_of(diagnosis) or diagnosis.symptom or LIVE_SECRET in diagnosis.report.warnings:
        return True
    has_an_experiment = bool(clues.ask_if) or clues.rerun not in (None, TRY_THE_NEWEST)
    return has_an_experiment or _lacks_its_error(diagnosis) or bool(stall and stall.is_telling)


def _lacks_its_error(diagnosis: Diagnosis) -> bool:
    report = diagnosis.report
    return report.root_error is None and diagnosis.report_kind in ("crash", "install") and bool(report.errors)
