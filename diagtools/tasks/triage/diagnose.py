"""Read a report, redact it, and return its diagnosis."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from diagtools.analysis.clues.crash import signal_of
from diagtools.analysis.matching.catalogue import all_failures, all_signatures
from diagtools.facts.fact import Place
from diagtools.facts.opening import Opening
from diagtools.facts.redact import Redactor
from diagtools.facts.redact.kept_facts import ReadByRules
from diagtools.facts.redact.live_secrets import lines_with_live_secrets
from diagtools.facts.redact.sensitive_spans import Searched
from diagtools.facts.report import LIVE_SECRET
from diagtools.facts.storage import load_report
from diagtools.ingest.parse.given import with_given
from diagtools.ingest.parse.prose.described_trouble import blamed_settings, described_trouble
from diagtools.ingest.parse.prose.good_and_bad import regression_in, with_failing_version
from diagtools.ingest.parse.prose.opening_words import opening_of
from diagtools.ingest.parse.whole_report import parse_report
from diagtools.ingest.read.issue_json import opened_if_an_issue
from diagtools.ingest.read.source import Source
from diagtools.ingest.read.stored_facts import quotes_a_result, stored_facts
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.tasks.triage.report_reader import reader
from diagtools.util.errors import InputError

_log = logging.getLogger(__name__)
_SECRETS_TOLD = 5
_RESULT_NOT_READ = "The report quotes a JSON result of diagtools, which was not read. Pass that result alone."


def diagnose(text: str, *, redact: bool = True, given: Mapping[str, object] | None = None) -> Diagnosis:
    """Diagnose a pasted report. `given` holds facts that it lacks, such as {"tp": 2}."""
    if not isinstance(text, str):
        raise TypeError(f"diagnose() takes the report's text, not {type(text).__name__}")
    if not text.strip():
        raise InputError("the report is empty")
    return diagnose_sources([reader().text("report", text)], Redactor() if redact else None, given)


def diagnose_sources(
    sources: Sequence[Source],
    redactor: Redactor | None,
    given: Mapping[str, object] | None = None,
    on_live_secret: Callable[[Place], None] = lambda place: None,
) -> Diagnosis:
    """Diagnose the parts of one report, or one stored result. `on_live_secret` gets each place that shows a key."""
    stored = [facts for source in sources if (facts := stored_facts(source.text)) is not None]
    if stored and len(sources) > 1:
        raise InputError("a saved notebook or result is a whole report; pass it alone")
    if stored:
        report = with_given(load_report(stored[0]), given or {})
        opening = Opening()
    else:
        sources = [part for source in sources for part in opened_if_an_issue(source)]
        report = with_given(parse_report(sources, all_signatures()), given or {})
        opening = opening_of(sources)
        trouble = described_trouble(opening, has_error=bool(report.root_error) or signal_of(report) == "SIGSEGV")
        regression = regression_in(report, opening)
        blamed = blamed_settings(opening, report.settings)
        report = dataclasses.replace(report, described_as=trouble, regression=regression, blamed=blamed)
        report = with_failing_version(report)
        if any(quotes_a_result(source.text) for source in sources):
            report = dataclasses.replace(report, warnings=(*report.warnings, _RESULT_NOT_READ))
        if _look_for_secrets(sources, redactor, on_live_secret):
            report = dataclasses.replace(report, warnings=tuple(dict.fromkeys((LIVE_SECRET, *report.warnings))))
    counts = len(report.environments), len(report.launches), len(report.errors)
    _log.debug("engine %s; dumps: %d, launches: %d, errors: %d", report.engine or "unknown", *counts)
    if redactor:
        settings = {name for failure in all_failures() for name in failure.depends_on}
        redactor.read_by_rules = ReadByRules(all_signatures(), settings)
    return Diagnosis(redactor.data(report) if redactor else report, opening, () if stored else sources)


def _look_for_secrets(
    sources: Sequence[Source], redactor: Redactor | None, on_live_secret: Callable[[Place], None]
) -> bool:
    """Teach the redactor the whole text, and say whether a secret in it looks live."""
    has_live_secret = False
    for source in sources:
        searched = Searched(source.text)
        for number in islice(lines_with_live_secrets(searched), _SECRETS_TOLD):
            on_live_secret(Place(source.name, source.true_number(number)))
            has_live_secret = True
        # A name may show itself only on a line that is not kept, such as a shell prompt.
        if redactor:
            redactor.learn(searched)
    return has_live_secret
