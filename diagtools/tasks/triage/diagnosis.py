"""A report's facts and what the rules make of them."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from diagtools.analysis.clues.gather import Clues, gather_clues
from diagtools.analysis.decisions.decide import Decision, decide_all
from diagtools.analysis.health import not_covered, observations
from diagtools.analysis.matching.catalogue import all_signatures, get_failure
from diagtools.analysis.matching.failure import Finding
from diagtools.analysis.matching.findings import find_failures, rules_that_failed
from diagtools.analysis.settings.renamed import settings_without_effect
from diagtools.facts.crash_site import is_telling_native, sites_of
from diagtools.facts.fact import Place
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.machine_json import describe, describe_run
from diagtools.facts.redact import Redactor
from diagtools.facts.redact.live_secrets import lines_with_live_secrets
from diagtools.facts.redact.sensitive_spans import Searched
from diagtools.facts.report import Report
from diagtools.facts.storage import FORMAT, load_report, store_report, to_data
from diagtools.ingest.parse.given import with_given
from diagtools.ingest.parse.whole_report import parse_report
from diagtools.ingest.read.issue_json import opened_if_an_issue
from diagtools.ingest.read.source import Source
from diagtools.ingest.read.stored_facts import quotes_a_result, stored_facts
from diagtools.tasks.triage.report_reader import reader
from diagtools.util.errors import InputError
from diagtools.util.text import code, listing

Status = Literal["known", "unknown-error", "cause-not-in-log", "no-error-seen"]

_SECRETS_TOLD = 5
# It names no line, since it is shared with the rest.
_LIVE_SECRET = (
    "The report holds what looks like a live token or key. It must be revoked: editing a post does not unpublish it."
)
_RESULT_NOT_READ = "The report quotes a JSON result of diagtools, which was not read. Pass that result alone."


@dataclass(frozen=True)
class Diagnosis:
    """Made by `diagnose` or `load`. As the last value of a notebook cell it draws itself."""

    _report: Report

    @cached_property
    def _findings(self) -> tuple[Finding, ...]:
        return find_failures(self._report)

    @cached_property
    def _decisions(self) -> tuple[Decision, ...]:
        return decide_all(self._report)

    @cached_property
    def _clues(self) -> Clues:
        return gather_clues(self._report)

    @property
    def _explanation(self) -> Finding | None:
        """The best finding that explains the root error. A symptom explains nothing."""
        causes = (finding for finding in self._findings if finding.confidence != "symptom")
        return next((finding for finding in causes if finding.explains_root_error), None)

    @property
    def _symptom(self) -> Finding | None:
        """What the root error is a known symptom of, when no cause is known."""
        tied = (finding for finding in self._findings if finding.explains_root_error)
        return None if self._explanation else next(tied, None)

    @property
    def _no_leads_because(self) -> str | None:
        """Why a change to the crashing function would say nothing about this report."""
        known, root = self._explanation, self._report.root_error
        if known and known.confidence == "confirmed":
            return f"The failure is known: {code(known.id)}."
        if root and re.search(r"(?i)out of memory|OutOfMemory|^MemoryError|Cannot allocate memory", root.text[:1000]):
            return "Memory runs out at whichever allocation comes last, so the crash site says nothing of the cause."
        if self._clues.may_be_bystander:
            return "A device reports a fault at some later call, so the crash site may be a bystander."
        return None

    @property
    def status(self) -> Status:
        if self._explanation:
            return "known"
        if self._report.root_error:
            return "unknown-error"
        follows_on = any(error.role == "follow-on" for error in self._report.errors)
        return "cause-not-in-log" if follows_on else "no-error-seen"

    @property
    def failure_ids(self) -> list[str]:
        """The known failures found, best first."""
        return [finding.id for finding in self._findings]

    @property
    def _ids_to_reproduce(self) -> list[str]:
        """Those whose reproducer says something about this report. A symptom's shows one of its many causes."""
        tied = (finding for finding in self._findings if finding.confidence not in ("symptom", "elsewhere"))
        return [finding.id for finding in tied if get_failure(finding.id).contrast != "demonstration"]

    @property
    def _why_not_reproduced(self) -> str | None:
        if not self._findings:
            return "No known failure was found, so there is nothing to reproduce."
        left_out = [name for name in self.failure_ids if name not in self._ids_to_reproduce and get_failure(name).modes]
        if left_out:
            return (
                f"Not reproduced: {listing(left_out)}. A run would only demonstrate the symptom, and is no evidence "
                f"about this report. To see it: `diagtools reproduce {' '.join(left_out)}`."
            )
        return None if self._ids_to_reproduce else "No finding here has a reproducer that bears on this report."

    def show(self, part: str) -> None:
        """Display one part in a notebook: verdict, machine, topology, error, findings, decisions or timings."""
        from diagtools.output.views.display import show_part

        show_part(self, part)

    def to_dict(self) -> dict[str, Any]:
        """What `diagtools triage --json` prints."""
        report = self._report
        root, site = report.root_error, crash_site(report)
        return {
            "kind": "diagnosis",
            "format": FORMAT,
            "status": self.status,
            **describe_run(report),
            "root_error": _error(root) if root else None,
            "other_errors": [_error(error) for error in report.errors if error is not root],
            "other_environments": [describe(other) for other in report.environments[1:]],
            "findings": to_data(self._findings),
            "decisions": to_data(self._decisions),
            "crash_site": _frame(site) if site else None,
            "clues": self._clues.to_dict(),
            "warnings": warnings_of(self),
            "facts": store_report(report),
        }

    def __repr__(self) -> str:
        return f"<Diagnosis {self.status}: {', '.join(self.failure_ids) or 'no findings'}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        from diagtools.output.views.display import diagnosis_bundle

        return diagnosis_bundle(self)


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
    stored = [facts for source in sources if (facts := stored_facts(source.text)) is not None]
    if stored and len(sources) > 1:
        raise InputError("a saved notebook or result is a whole report; pass it alone")
    if not stored:
        sources = [part for source in sources for part in opened_if_an_issue(source)]
    report = with_given(load_report(stored[0]) if stored else parse_report(sources, all_signatures()), given or {})
    if not stored and any(quotes_a_result(source.text) for source in sources):
        report = dataclasses.replace(report, warnings=(*report.warnings, _RESULT_NOT_READ))
    for source in () if stored else sources:
        searched = Searched(source.text)
        for number in islice(lines_with_live_secrets(searched), _SECRETS_TOLD):
            on_live_secret(Place(source.name, source.true_number(number)))
            report = dataclasses.replace(report, warnings=tuple(dict.fromkeys((_LIVE_SECRET, *report.warnings))))
        # A name may show itself only on a line that is not kept, such as a shell prompt.
        if redactor:
            redactor.learn(searched)
    return Diagnosis(redactor.data(report) if redactor else report)


def crash_site(report: Report) -> Frame | None:
    """The innermost frame in an engine that is not plumbing. For a native stack, the innermost that has a name."""
    error = report.located_error
    if error is None:
        return None
    native = [frame for frame in reversed(error.frames) if error.is_bare_stack and is_telling_native(frame)]
    return next(iter(sites_of(error) or native), None)


def warnings_of(diagnosis: Diagnosis) -> list[str]:
    report = diagnosis._report
    seen = not_covered(observations(report), diagnosis.failure_ids)
    told = [*report.warnings, *settings_without_effect(report), *(observation.text for observation in seen)]
    return [*told, *rules_that_failed(report)]


def _error(error: Error) -> dict[str, Any]:
    return {
        "type": error.type,
        "message": error.message,
        "source": error.place.source,
        "line": error.place.line,
        "role": error.role,
        "processes": list(error.processes),
        "frames": [_frame(frame) for frame in error.frames],
    }


def _frame(frame: Frame) -> dict[str, Any]:
    return {"package": frame.package, **vars(frame)}
