"""The kind of a report, from what the reporter says and what the log shows."""

from __future__ import annotations

import re

from diagtools.facts.report import Report, ReportKind
from diagtools.facts.waits import REPEATED_WAIT, STALL_MESSAGES

_OF_THE_INSTALL = ("ImportError", "ModuleNotFoundError")
_OF_A_BUILD = re.compile(r"[\d)]: (?:fatal )?error: |cannot find -l|No solution found|No matching distribution")


def kind_of(report: Report) -> ReportKind:
    """Return the kind of trouble. An error in the log outweighs words that only name the work, such as "latency"."""
    said, error = report.described_as, report.root_error
    if said in ("hang", "wrong-output", "install"):
        return said
    if said != "slow" and shows_a_stall(report):
        return "hang"
    if error:
        is_of_a_build = error.type is None and _OF_A_BUILD.search(error.headline)
        return "install" if error.type in _OF_THE_INSTALL or is_of_a_build else "crash"
    if any(other.role == "follow-on" for other in report.errors):
        return said or "crash"
    return said or "other"


def shows_a_stall(report: Report) -> bool:
    """Say whether processes were seen waiting, and not for one that had crashed."""
    error = report.root_error
    if error and not re.search(r"(?i)time(?:d )?out", error.headline):
        return False
    if report.stacks or report.progress or report.quoted(REPEATED_WAIT):
        return True
    return any(not quote.survived for message in STALL_MESSAGES for quote in report.quoted(message.name))
