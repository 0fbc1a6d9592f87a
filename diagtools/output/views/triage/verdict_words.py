"""The rules' verdict on a report, and its findings, in words."""

from __future__ import annotations

from collections.abc import Mapping

from diagtools.analysis.matching.failure import Condition, Finding
from diagtools.facts.logged_error import Error
from diagtools.output.views.render.blocks import Block, Paragraph, Verbatim
from diagtools.output.views.triage import conclusion_text, stall_text
from diagtools.tasks.conclusion.conclusion import ActionKind, Conclusion
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code, shorten

CONFIDENCE = {
    "confirmed": "its signature is in the log, and its conditions hold",
    "likely": "its signature is there, but the report leaves something open",
    "unexpected": "its signature is there, but the version or a condition does not fit",
    "symptom": "a known symptom of many causes",
    "elsewhere": "its signature is in the log, but nothing ties it to the root error",
    "at-risk": "it does not show in the log, but its conditions hold",
}
_WITHOUT_AN_ERROR = {"hang": "A hang.", "wrong-output": "Wrong output.", "slow": "Low speed."}
_DESCRIBED = {
    "crash": "The report describes a failure, but its error was not found in the text.",
    "install": "The report describes trouble with the install.",
    "other": "The kind of trouble was not recognised.",
}


def verdict(diagnosis: Diagnosis) -> tuple[str, str]:
    """Return the verdict of a diagnosis as a label and the sentence that follows it."""
    if symptom := diagnosis.symptom:
        return f"Known symptom, unknown cause: {code(symptom.id)}.", f"{symptom.title}."
    if best := diagnosis.explanation:
        return f"Known failure: {code(best.id)} ({best.confidence}).", f"{best.title}."
    if silent := diagnosis.answer:
        return f"Wrong output, which fits the known failure {code(silent.id)}.", f"{silent.title}."
    if diagnosis.conclusion.verdict == "refused":
        return conclusion_text.headline(diagnosis.conclusion), conclusion_text.NO_CRASH
    if diagnosis.status == "cause-not-in-log" and diagnosis.report.located_error:
        return "A stack, but no error message.", "It shows where the process was, and not why it stopped."
    if diagnosis.status == "no-error-seen" and diagnosis.report_kind in _WITHOUT_AN_ERROR:
        return _WITHOUT_AN_ERROR[diagnosis.report_kind], "No error was found in the report."
    return {
        "unknown-error": ("Unknown error.", "No known failure explains the root error."),
        "cause-not-in-log": ("The cause is not in the log.", "It shows only errors that follow from another."),
        "no-error-seen": ("No error seen.", _DESCRIBED.get(diagnosis.report_kind, "")),
    }[diagnosis.status]


def aside(diagnosis: Diagnosis, finding: Finding) -> str:
    """Return the title and first advice of a finding that does not explain the root error."""
    if diagnosis.status == "unknown-error":
        return f"{finding.title}; the log does not tie it to this error. {finding.advice[0]}"
    return f"{finding.title}. {finding.advice[0]}"


def next_steps(diagnosis: Diagnosis, conclusion: Conclusion, phrases: Mapping[ActionKind, str]) -> list[str]:
    """Return the advice for a stall, the conclusion's advice, and the triager's actions in the words of `phrases`."""
    for_the_stall = stall_text.advice(diagnosis.stall) if diagnosis.stall else []
    return [*for_the_stall, *conclusion.values_of("advice"), *conclusion_text.for_the_triager(conclusion, phrases)]


def answer(condition: Condition) -> str:
    """Return "yes", "no" or "unknown", for whether a condition holds."""
    if condition.holds is None:
        return "unknown"
    return "yes" if condition.holds else "no"


def error_lines(error: Error) -> Verbatim:
    """Return the few lines that say what an error is."""
    return Verbatim("\n".join(shorten(line, 400) for line in error.gist))


def warnings(finding: Finding) -> list[Block]:
    """Return a finding's cautions."""
    return [Paragraph(caution, "Warning.") for caution in finding.cautions]
