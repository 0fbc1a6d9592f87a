"""What a diagnosis and a check share: a report's facts, and what the rules find in them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from diagtools.analysis.matching.failure import Finding
from diagtools.analysis.matching.findings import find_failures
from diagtools.facts.report import Report
from diagtools.facts.storage import load_report
from diagtools.tasks.replay.against_trace import with_answers_of
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.result import Result

J = TypeVar("J", bound="JudgedReport")


@dataclass(frozen=True, repr=False)
class JudgedReport(Result):
    """A result that follows wholly from one report's facts."""

    report: Report

    @classmethod
    def from_dict(cls: type[J], document: Any) -> J:
        """Open stored facts, or a result that has them. The facts are judged again, beside any replay of them."""
        judged = cls(load_report(document))
        if not document.get("replay"):
            return judged

        return judged.with_replay(Replay.from_dict(document["replay"]))

    def with_replay(self: J, replay: Replay) -> J:
        """Return it with the replay's choices in place of the traces that they overrule, and of what those predict."""

        return replace(self, report=with_answers_of(replay, self.report))

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The known failures that the report shows or predicts, best first."""
        return find_failures(self.report)

    @property
    def failure_ids(self) -> list[str]:
        """The ids of the findings, best first."""
        return [finding.id for finding in self.findings]
