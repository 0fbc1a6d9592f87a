"""The result of a triage: what a report shows, and what that comes to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from diagtools.analysis.health import health_remarks
from diagtools.analysis.matching.catalogue import failure_that_covers, get_failure
from diagtools.analysis.matching.findings import rules_that_failed
from diagtools.analysis.newer_release import newer_than_checked
from diagtools.analysis.settings.renamed import settings_without_effect
from diagtools.facts.crash_site import crash_site
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.machine_json import describe, describe_run
from diagtools.facts.opening import Opening
from diagtools.facts.storage import store_report, to_data
from diagtools.ingest.read.source import Source
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.triage.examined_report import ExaminedReport
from diagtools.util.text import listing


@dataclass(frozen=True, repr=False)
class Diagnosis(ExaminedReport):
    """The result of triaging one report. Made by `diagnose` or `load`."""

    opening: Opening = field(default=Opening(), compare=False)
    sources: Sequence[Source] = field(default=(), compare=False)  # not redacted, and never stored; for a replay

    @property
    def worth_posting(self) -> bool:
        """Whether this alone has something that the reporter needs. A routine question is not enough."""
        return self.conclusion.worth_posting

    @cached_property
    def conclusion(self) -> Conclusion:
        """What the report comes to before anything is searched or run."""
        return conclude(self)

    @property
    def ids_to_reproduce(self) -> list[str]:
        """The ids of the findings whose reproducer would say something about this report.

        A symptom is left out, because its reproducer shows only one of its many causes.
        """
        relevant = (finding for finding in self.findings if finding.confidence not in ("symptom", "elsewhere"))
        return [finding.id for finding in relevant if get_failure(finding.id).contrast != "demonstration"]

    @property
    def why_not_reproduced(self) -> str | None:
        """A sentence on why some or all of the findings are not reproduced, or None if none is needed."""
        if not self.findings:
            return "No known failure was found, so there is nothing to reproduce."
        left_out = [name for name in self.failure_ids if name not in self.ids_to_reproduce and get_failure(name).modes]
        if left_out:
            return (
                f"Not reproduced: {listing(left_out)}. A run would only demonstrate the symptom, and is no evidence "
                f"about this report. It can be run alone (`diagtools reproduce {' '.join(left_out)}`)."
            )
        return None if self.ids_to_reproduce else "No finding here has a reproducer that is relevant to this report."

    @property
    def warnings(self) -> list[str]:
        """Warnings about the report itself, and about faults of its machine that no finding covers."""
        report = self.report
        remarks = [remark for remark in health_remarks(report) if not failure_that_covers(remark, self.failure_ids)]
        sentences = [*report.warnings, *settings_without_effect(report), *(remark.text for remark in remarks)]
        return [*sentences, *newer_than_checked(report), *rules_that_failed(report)]

    def _contents(self) -> dict[str, Any]:
        report = self.report
        root, site = report.root_error, crash_site(report)
        return {
            "status": self.status,
            "report_kind": self.report_kind,
            "regression": to_data(report.regression),
            "stall": to_data(self.stall),
            "worth_posting": self.worth_posting,
            "conclusion": to_data(self.conclusion),
            **describe_run(report),
            "root_error": _error(root) if root else None,
            "other_errors": [_error(error) for error in report.errors if error is not root],
            "other_environments": [describe(other) for other in report.environments[1:]],
            "findings": to_data(self.findings),
            "decisions": to_data(self.decisions),
            "crash_site": _frame(site) if site else None,
            "clues": self.clues.to_dict(),
            "warnings": self.warnings,
            "facts": store_report(report),
        }

    def __repr__(self) -> str:
        return f"<Diagnosis {self.status}: {', '.join(self.failure_ids) or 'no findings'}>"


def _error(error: Error) -> dict[str, Any]:
    return {
        "type": error.type,
        "message": error.message,
        "source": error.place.source,
        "line": error.place.line,
        "role": error.role,
        "processes": list(error.processes),
        "frames": [_frame(frame) for frame in error.frames],
        "raising_line": error.raising_line,
    }


def _frame(frame: Frame) -> dict[str, Any]:
    return {"package": frame.package, **to_data(frame)}
