"""The kind of a report, from what the reporter says and what the log shows."""

from __future__ import annotations

from diagtools.facts.report import Report, ReportKind

_OF_THE_INSTALL = ("ImportError", "ModuleNotFoundError")


def kind_of(report: Report) -> ReportKind:
    """Return the kind of trouble. An error in the log outweighs words that only name the work, such as "latency"."""
    said, error = report.described_as, report.root_error
    if said in ("hang", "wrong-output", "install"):
        return said
    if error:
        return "install" if error.type in _OF_THE_INSTALL else "crash"
    if any(other.role == "follow-on" for other in report.errors):
        return said or "crash"
    return said or "other"
