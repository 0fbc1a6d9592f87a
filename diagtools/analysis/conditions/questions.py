"""Questions that many rules ask of a report."""

from __future__ import annotations

import re
from collections.abc import Sequence

from packaging.version import Version

from diagtools.analysis.matching.failure import Condition
from diagtools.engines.release_tables import pinned_flashinfer
from diagtools.engines.versions import parse_version
from diagtools.facts.fact import Fact
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.util.memo import once_each

_PREAMBLE_LINES = 6


@once_each
def version_fact(report: Report, package: str) -> Fact:
    """Return a package's version. If the report has none for FlashInfer, it is inferred from vLLM's pin."""
    fact, vllm = report.system.package(package), report.system.package("vllm")
    if not (fact.value or fact.gap) and package == "flashinfer-python" and (pin := pinned_flashinfer(vllm.value)):
        return Fact(pin, vllm.place, "inferred", "inferred from vLLM's pin")
    return fact


def is_before(report: Report, package: str, release: str) -> bool | None:
    """Return whether the report's version of the package is older than `release`, or None if it does not say.

    A dev build counts as the release that it is numbered for.
    """
    version = parse_version(report.system.package(package).value)
    return None if version is None else Version(version.base_version) < Version(release)


def error_matching(report: Report, pattern: str) -> Error | None:
    """Return the root error if it matches the pattern, or else another matching error that was not handled."""
    for error in report.errors:
        # A sentence that was pasted right under a message is no part of it.
        lines = [line for line in error.text.splitlines()[:4] if not line.rstrip().endswith("?")]
        if error.role != "handled" and re.search(pattern, "\n".join(lines or [error.headline])):
            return error
    return None


def may_predict(report: Report) -> bool:
    """Return whether a failure that stops start-up may be predicted for this report.

    A log that shows another error, or a start that went well, rules such a failure out.
    """
    if report.root_error:
        return False
    end, dump = report.log_end, report.environment.place
    # vLLM's collector logs a few lines of its own above the dump.
    if end is None or (dump and dump.source == end.source and 0 <= dump.line - end.line < _PREAMBLE_LINES):
        return not report.logged
    return any("initialization failed" in error.headline or "to start" in error.headline for error in report.errors)


def gpu_condition(report: Report, question: str, *majors: int) -> Condition:
    """Return the condition that the GPUs in use have one of these major compute capabilities."""
    gpus = report.gpus_in_use
    if not gpus:
        return Condition(question, False, "none", "reported") if report.system.gpus == () else Condition(question, None)
    answers = {gpu.capability[0] in majors if gpu.capability else None for gpu in gpus}
    holds = answers.pop() if len(answers) == 1 else None
    return Condition(question, holds, gpus[0].name, gpus[0].fact("compute_capability").origin, gpus[0].place)


def all_hold(conditions: Sequence[Condition]) -> bool:
    """Return whether every condition is known to be true."""
    return all(condition.holds for condition in conditions)


def holding(*conditions: Condition) -> list[Condition]:
    """Return only the conditions that are known to be true.

    Use it for a message that is proof by itself: the rest of the report can support it, but not weaken it.
    """
    return [condition for condition in conditions if condition.holds]
