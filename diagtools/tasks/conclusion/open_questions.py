"""What is still to be asked of a reporter."""

from __future__ import annotations

from diagtools.analysis.clues.to_ask import ASK_XID, TRY_THE_NEWEST, ask_for_the_launch, without_an_error
from diagtools.tasks.triage.examined_report import ExaminedReport


def questions(diagnosis: ExaminedReport) -> list[str]:
    """Return the things to ask for or to have tried, the most telling first."""
    report, clues = diagnosis.report, diagnosis.clues
    if known := diagnosis.answer:
        if known.confidence == "confirmed":
            return []
        open_ones = [f"Whether this holds: {one.question}." for one in known.conditions if one.holds is None]
        if known.version_status == "unknown" and known.fixed_in:
            open_ones.append("The version or commit that you run, and whether a release fails too.")
        return [*open_ones, ask_for_the_launch(report)] if open_ones and not report.shows_launch else open_ones
    if diagnosis.report_kind == "other" and not report.errors:
        return []  # it may be a question or a wish, and no checklist fits those
    wanted = without_an_error(report, diagnosis.report_kind, clues.suspects) if clues.ask_if else []
    # A symptom's own advice says how to narrow it down.
    if clues.rerun not in (None, TRY_THE_NEWEST) and not diagnosis.symptom:
        wanted.append(str(clues.rerun))
    missing = [question for question in clues.ask if not (diagnosis.symptom and question == ASK_XID)]
    # Without the error, nothing else is worth asking first.
    lacks_its_error = report.root_error is None and bool(report.errors)
    return [*missing[:1], *wanted, *missing[1:]] if lacks_its_error else [*wanted, *missing]
