"""What a diagnosis and a check share: a report's facts, and what the rules find in them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from diagtools.analysis.matching.failure import Finding
from diagtools.analysis.matching.findings import find_failures
from diagtools.facts.report import Report
from diagtools.facts.storage import load_report
from diagtools.tasks.result import Result

J = TypeVar("J", bound="JudgedReport")


@dataclass(frozen=True, repr=False)
class JudgedReport(Result):
    """A result that follows wholly from one report's facts."""

    report: Report

    @classmethod
    def from_dict(cls: type[J], document: Any) -> J:
        """Open stored facts, or a result that has them. Only the facts are read, and they are judged again."""
        return cls(load_report(document))

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The known failures that the report shows or predicts, best first."""
        return find_failures(self.report)

    @property
    def failure_ids(self) -> list[str]:
        """The ids of the findings, best first."""
        return [finding.id for finding in self.findings]
