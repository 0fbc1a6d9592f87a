"""What a report shows before anything is searched or run: its kind, its clues, and the finding that explains it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from diagtools.analysis.clues.gather import Clues, gather_clues
from diagtools.analysis.clues.report_kind import kind_of, shows_a_stall
from diagtools.analysis.clues.stall import Stall, find_stall
from diagtools.analysis.decisions.decide import Decision, decide_all
from diagtools.analysis.matching.catalogue import get_failure
from diagtools.analysis.matching.failure import Finding
from diagtools.facts.report import ReportKind
from diagtools.tasks.judged_report import JudgedReport
from diagtools.util.text import code

Status = Literal["known", "unknown-error", "cause-not-in-log", "no-error-seen"]


@dataclass(frozen=True, repr=False)
class ExaminedReport(JudgedReport):
    """The part of a diagnosis from which its conclusion is drawn."""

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
