"""A report's facts, and what the rules find in them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from diagtools.analysis.clues.gather import Clues, gather_clues
from diagtools.analysis.clues.report_kind import kind_of, shows_a_stall
from diagtools.analysis.clues.stall import Stall, find_stall
from diagtools.analysis.clues.to_ask import TRY_THE_NEWEST
from diagtools.analysis.decisions.decide import Decision, decide_all
from diagtools.analysis.health import health_remarks
from diagtools.analysis.matching.catalogue import failure_that_covers, get_failure
from diagtools.analysis.matching.failure import Finding
from diagtools.analysis.matching.findings import rules_that_failed
from diagtools.analysis.newer_release import newer_than_checked
from diagtools.analysis.settings.renamed import settings_without_effect
from diagtools.facts.crash_site import crash_site
from diagtools.facts.logged_error import Error, Frame
from diagtools.facts.machine_json import describe, describe_run
from diagtools.facts.opening import Opening
from diagtools.facts.report import ReportKind
from diagtools.facts.storage import store_report, to_data
from diagtools.ingest.read.source import Source
from diagtools.tasks.judged_report import JudgedReport
from diagtools.util.text import code, listing

Status = Literal["known", "unknown-error", "cause-not-in-log", "no-error-seen"]
# It names no line, since it is shared with the rest.
LIVE_SECRET = (
    "The report holds what looks like a live token or key. It must be revoked: editing a post does not unpublish it."
)


@dataclass(frozen=True, repr=False)
class Diagnosis(JudgedReport):
    """The result of triaging one report. Made by `diagnose` or `load`."""

    opening: Opening = field(default=Opening(), compare=False)
    sources: Sequence[Source] = field(default=(), compare=False)  # not redacted, and never stored; for a replay

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """The traces of vLLM's choices for this report, then the fallbacks in its log."""
        return decide_all(self.report)

    @cached_property
    def clues(self) -> Clues:
        """What the report shows about its crash without any rule, and what to ask the reporter."""
        return gather_clues(self.report)

    @property
    def report_kind(self) -> ReportKind:
        """The kind of trouble: a crash, a hang, wrong output, low speed, the install, or something else."""
        return kind_of(self.report)

    @cached_property
    def stall(self) -> Stall | None:
        """Where the ranks wait, or None. After a crash there is none, since the others only wait for the dead rank."""
        return find_stall(self.report) if self.report_kind == "hang" or shows_a_stall(self.report) else None

    @property
    def worth_posting(self) -> bool:
        """Whether this alone has something that the reporter needs. A routine question is not enough."""
        report, clues = self.report, self.clues
        if self.answer or self.symptom or LIVE_SECRET in report.warnings or (self.stall and self.stall.is_telling):
            return True
        if clues.ask_if or clues.rerun not in (None, TRY_THE_NEWEST):
            return True
        is_only_in_a_picture = "picture" in report.enclosures and self.report_kind in ("crash", "install")
        return report.root_error is None and (bool(report.errors) or is_only_in_a_picture)

    @property
    def answer(self) -> Finding | None:
        """The finding that may be given as the cause: the error's, or for wrong output a silent failure that fits."""
        if self.explanation or self.report_kind != "wrong-output":
            return self.explanation
        return next((finding for finding in self.findings if get_failure(finding.id).is_silent), None)

    @property
    def main_finding(self) -> Finding | None:
        """The finding that the verdict is about: the answer, or else a known symptom."""
        return self.answer or self.symptom

    @property
    def explanation(self) -> Finding | None:
        """The best finding that explains the root error. A symptom explains nothing."""
        causes = (finding for finding in self.findings if finding.confidence != "symptom")
        return next((finding for finding in causes if finding.explains_root_error), None)

    @property
    def symptom(self) -> Finding | None:
        """The finding that marks the root error as a known symptom, if no finding gives its cause."""
        explaining = (finding for finding in self.findings if finding.explains_root_error)
        return None if self.explanation else next(explaining, None)

    @property
    def no_leads_because(self) -> str | None:
        """The reason not to look for later changes to the crashing function, or None if there is no such reason."""
        known, root = self.explanation, self.report.root_error
        if known and known.confidence == "confirmed":
            return f"The failure is known: {code(known.id)}."
        if root and re.search(r"(?i)out of memory|OutOfMemory|^MemoryError|Cannot allocate memory", root.text[:1000]):
            return "Memory runs out at whichever allocation comes last, so the crash site does not show the cause."
        if self.clues.may_be_bystander:
            return "A device reports a fault at some later call, so the crash site may not be where it happened."
        return None

    @property
    def status(self) -> Status:
        """The overall result: a known failure, an unknown error, a cause that is not in the log, or no error."""
        if self.explanation:
            return "known"
        if self.report.root_error:
            return "unknown-error"
        follows_on = any(error.role == "follow-on" for error in self.report.errors)
        return "cause-not-in-log" if follows_on else "no-error-seen"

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
                f"about this report. To see it: `diagtools reproduce {' '.join(left_out)}`."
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
    return {"package": frame.package, **vars(frame)}
