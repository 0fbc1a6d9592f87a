"""Turn each rule's assessment into a finding, with one meaning of confidence for all."""

from __future__ import annotations

from dataclasses import dataclass
from typing import get_args

from packaging.version import Version

from diagtools.facts.fact import Quote
from diagtools.facts.report import Report
from diagtools.failures.catalogue import all_failures
from diagtools.failures.failure import Assessment, Confidence, Failure, Finding
from diagtools.failures.helpers import version_fact
from diagtools.releases.versions import TITLES, Affected, VersionStatus, combined_status, parse_version
from diagtools.text import code


def find_failures(report: Report) -> tuple[Finding, ...]:
    """Best first. Every rule so far is about vLLM, and its advice would mislead on another engine."""
    if report.engine not in ("vllm", None):
        return ()
    findings = [finding for failure in all_failures() if (finding := _finding(failure, report))]
    order = get_args(Confidence)
    return tuple(sorted(findings, key=lambda found: (not found.explains_root_error, order.index(found.confidence))))


@dataclass(frozen=True)
class Possibility:
    """A failure that these releases have, and that only what is unknown could rule out."""

    id: str
    title: str
    unknown: tuple[str, ...]


def open_possibilities(report: Report) -> tuple[Possibility, ...]:
    found = []
    for failure in all_failures() if report.engine == "vllm" else ():
        if (
            report.system.package("vllm").value
            and _is_exposed(failure, report)
            and (assessment := failure.assess(report))
        ):
            answers = [condition.holds for condition in assessment.conditions]
            if None in answers and False not in answers:
                unknown = tuple(condition.question for condition in assessment.conditions if condition.holds is None)
                found.append(Possibility(failure.id, failure.title, unknown))
    return tuple(found)


def _is_exposed(failure: Failure, report: Report) -> bool:
    return all(releases.may_include(version_fact(report, releases.package).value) for releases in failure.affected)


def _finding(failure: Failure, report: Report) -> Finding | None:
    assessment = failure.assess(report)
    if assessment is None:
        return None
    status = combined_status([r.status(version_fact(report, r.package).value) for r in failure.affected])
    confidence = _confidence(failure, assessment, status, report)
    if confidence is None:
        return None
    error = assessment.error
    advice = tuple(assessment.advice)
    if confidence == "unexpected":
        # Telling someone on a fixed release to upgrade to it, or to change what they never set, would mislead.
        advice = (
            "Check that the dump, the command and the log come from the same run, and that no stale install "
            "shadows the one in the dump.",
            f"Run `diagtools reproduce {failure.id} --installed` there. If the files have the failure on a "
            "fixed release, report a regression.",
        )
    return Finding(
        id=failure.id,
        title=failure.title,
        confidence=confidence,
        version_status=status,
        version_note=" ".join(_version_note(failure, releases, report) for releases in failure.affected)
        or "No release is known to fix it.",
        fixed_in=failure.fixed_in,
        explains_root_error=error is not None and error.role == "root",
        cause=failure.cause,
        evidence=(*assessment.quotes, *([Quote("error", error.headline, error.place)] if error else ())),
        conditions=tuple(assessment.conditions),
        details=tuple(assessment.details),
        advice=advice,
        cautions=tuple(assessment.cautions),
        values=assessment.values,
        links=failure.links,
    )


def _confidence(failure: Failure, assessment: Assessment, status: VersionStatus, report: Report) -> Confidence | None:
    answers = [condition.holds for condition in assessment.conditions]
    if assessment.error is None:
        return "at-risk" if _is_exposed(failure, report) and all(answers) else None
    if False in answers or status in ("fixed", "not-affected"):
        return "unexpected"
    if None in answers or assessment.error.in_prose or version_fact(report, failure.affected[0].package).value is None:
        return "likely"
    return "confirmed"


def _version_note(failure: Failure, releases: Affected, report: Report) -> str:
    title, fact = TITLES[releases.package], version_fact(report, releases.package)
    if fact.value is None:
        return f"The {title} version is not in the report; {releases.fixed} has the fix."
    name = f"{title} {code(fact.value)}" + (f" ({fact.note})" if fact.origin == "inferred" else "")
    version = parse_version(fact.value)
    if releases.status(fact.value) == "unknown" and version and version > Version(releases.fixed):
        name += f", though numbered after the fix in {releases.fixed},"
    scenario = failure.scenario
    probed = scenario and releases.package in (scenario.package, *scenario.companions)
    probe = f"; `diagtools reproduce {failure.id} --installed` on that machine settles it"
    return {
        "affected": f"{name} is affected; {releases.fixed} has the fix.",
        "fixed": f"{name} should have the fix, which came in {releases.fixed}.",
        "not-affected": f"{name} is older than the first affected release, {releases.first}.",
        "unknown": f"{name} is a dev build, whose number proves nothing{probe if probed else ''}.",
    }[releases.status(fact.value)]
