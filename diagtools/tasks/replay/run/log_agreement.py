"""Compare the start-up lines of a report with those that the engine printed in a replay."""

from __future__ import annotations

import math

from diagtools.facts.report import Report
from diagtools.facts.start_up import PRINTED
from diagtools.ingest.parse.lines.report_lines import Lines, split_lines
from diagtools.ingest.parse.log.start_up_lines import start_up_values
from diagtools.ingest.read.source import Source
from diagtools.tasks.replay.replay import LogAgreement, LogDifference
from diagtools.tasks.replay.replayed_launch import launch_of

_SMALL_GIB = 0.1  # less than this is rounding, or a buffer


def compare_logs(report: Report, our_log: str) -> LogAgreement | None:
    """Return how the report's start-up values agree with ours, or None if it has none to compare."""
    reported = comparable_values(report)
    if not reported:
        return None
    printed: dict[str, list[str]] = {}
    for name, fact in start_up_values(Lines(split_lines(Source("replay", our_log)))):
        printed.setdefault(name, []).append(fact.value or "")
    different: list[LogDifference] = []
    agreeing: list[LogDifference] = []
    for name, theirs in reported.items():
        # Their line may be of any pipeline stage, or of a draft model.
        ours = printed.get(name, [])
        same = [value for value in ours if agree(name, theirs, value)]
        shown = _with_unit(name, (same or ours)[0]) if ours else None
        (agreeing if same else different).append(LogDifference(PRINTED[name].what, _with_unit(name, theirs), shown))
    return LogAgreement(len(agreeing), tuple(different), tuple(agreeing))


def comparable_values(report: Report) -> dict[str, str]:
    """Return the report's start-up values, but for those that a replay is handed, whose agreement would be no news."""
    options = launch_of(report).options
    values = {name: fact.value for name, fact in report.start_up.items() if name in PRINTED and fact.value}
    return {
        name: value
        for name, value in values.items()
        if not any(_is_equal(value, options.get(option, "")) for option in PRINTED[name].options)
    }


def agree(name: str, theirs: str, ours: str) -> bool:
    """Say whether two values of `PRINTED[name]` are the same, within its tolerance."""
    printed = PRINTED[name]
    return _is_equal(theirs, ours, printed.tolerance, _SMALL_GIB if printed.unit == "GiB" else 0)


def _is_equal(first: str, second: str, share: float = 0, amount: float = 0) -> bool:
    try:
        return math.isclose(float(first), float(second), rel_tol=share, abs_tol=amount)
    except ValueError:
        return first.lower() == second.lower()


def _with_unit(name: str, value: str) -> str:
    return f"{value} {PRINTED[name].unit}".rstrip()
