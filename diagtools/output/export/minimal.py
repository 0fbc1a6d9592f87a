"""Cut a diagnosis down to what may leave this machine: only the facts that it needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial

from diagtools.engines.registry import ENGINE_MODULES
from diagtools.facts.crash_site import crash_site
from diagtools.facts.report import Report
from diagtools.output.views.triage import clue_text
from diagtools.output.views.triage.triage_sections import FRAMES_SHOWN, MENTIONS_SHOWN
from diagtools.tasks.triage.diagnosis import Diagnosis


def only_what_is_needed(diagnosis: Diagnosis) -> Diagnosis:
    """Return the diagnosis without the parts of its report that do not change the result.

    A cut is kept only if the rules say the same after it, so there is no list of needed facts to keep up to date.
    """
    diagnosis = Diagnosis(diagnosis.report, diagnosis.opening)  # an investigation's leads and runs are stored apart
    for cut in _cuts(diagnosis.report):
        smaller = Diagnosis(cut(diagnosis.report), diagnosis.opening)
        if _all_that_is_said(smaller) == _all_that_is_said(diagnosis):
            diagnosis = smaller
    return diagnosis


def _all_that_is_said(diagnosis: Diagnosis) -> tuple[object, ...]:
    site = crash_site(diagnosis.report)
    hang = (diagnosis.report_kind, clue_text.stall(diagnosis))
    found = diagnosis.findings, diagnosis.decisions, diagnosis.clues, diagnosis.warnings
    return diagnosis.status, diagnosis.conclusion, *found, site, hang


def _cuts(report: Report) -> Iterator[Callable[[Report], Report]]:
    yield lambda whole: dataclasses.replace(whole, environments=whole.environments[:1])
    yield lambda whole: dataclasses.replace(whole, launches=whole.launches[:1])
    yield lambda whole: dataclasses.replace(whole, mentioned=dict(list(whole.mentioned.items())[:MENTIONS_SHOWN]))
    if report.stacks or report.progress:
        yield lambda whole: dataclasses.replace(whole, stacks=(), progress=())
    yield from (partial(_with_less_of_an_error, position) for position in range(len(report.errors)))
    yield from (partial(_without_quotes, name) for name in dict.fromkeys(quote.signature for quote in report.quotes))


def _with_less_of_an_error(position: int, report: Report) -> Report:
    error = report.errors[position]
    if error is report.located_error:
        # The engines' lines are public, and `find_leads` uses them to identify the release.
        outer = [
            frame if frame.package in ENGINE_MODULES else dataclasses.replace(frame, code=None)
            for frame in error.frames[:-FRAMES_SHOWN]
        ]
        error = dataclasses.replace(error, frames=(*outer, *error.frames[-FRAMES_SHOWN:]))
    else:
        error = dataclasses.replace(error, message=error.message.partition("\n")[0], frames=())
    return dataclasses.replace(report, errors=(*report.errors[:position], error, *report.errors[position + 1 :]))


def _without_quotes(signature: str, report: Report) -> Report:
    return dataclasses.replace(report, quotes=tuple(quote for quote in report.quotes if quote.signature != signature))
