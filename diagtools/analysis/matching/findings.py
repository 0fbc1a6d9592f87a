"""Turn each rule's assessment into a finding, with one meaning of confidence for all."""

from __future__ import annotations

import dataclasses
import logging
from dataclasses import dataclass
from typing import NamedTuple, get_args

from packaging.version import Version

from diagtools.analysis.conditions.questions import version_fact
from diagtools.analysis.matching.catalogue import all_failures
from diagtools.analysis.matching.failure import Assessment, Confidence, Failure, Finding
from diagtools.analysis.settings.fit_advice import fitted_to_the_report
from diagtools.engines.registry import SERVERS, TITLES
from diagtools.engines.versions import Affected, VersionStatus, combined_status, parse_version
from diagtools.facts.fact import Quote
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.util.memo import once_each
from diagtools.util.text import code

_log = logging.getLogger(__name__)
_NVIDIA_OR_UNKNOWN = ("cuda", "cpu", None)  # a broken CUDA install looks like a machine with no GPU


def find_failures(report: Report) -> tuple[Finding, ...]:
    """Return a report's findings, best first.

    One that explains the root error comes before one that does not, and a cause before a symptom.
    """
    found = []
    for failure, assessment in _assessed(report).answers:
        if finding := _finding(failure, assessment, report):
            found.append((failure, finding))
    kept = [finding for _, finding in found if not _is_superseded(finding, found)]
    return tuple(sorted(kept, key=_rank))


def _is_superseded(finding: Finding, found: list[tuple[Failure, Finding]]) -> bool:
    for failure, other in found:
        if finding.id not in failure.supersedes or other.confidence == "at-risk":
            continue
        # What the log does not tie to the root error displaces nothing that it does.
        if other.explains_root_error or not finding.explains_root_error:
            return True
    return False


def _rank(finding: Finding) -> tuple[bool, bool, int]:
    kind = finding.confidence
    return kind == "at-risk", not finding.explains_root_error, get_args(Confidence).index(kind)


def assessment_by(failure: Failure, report: Report) -> Assessment | None:
    """Return what one failure's rule made of a report, if anything."""
    return next((assessment for assessed, assessment in _assessed(report).answers if assessed is failure), None)


def rules_that_failed(report: Report) -> list[str]:
    """Return a sentence for each rule that raised on this report."""
    return _assessed(report).skipped


class _Assessed(NamedTuple):
    answers: list[tuple[Failure, Assessment]]
    skipped: list[str]  # a sentence for each rule that raised


@once_each
def _assessed(report: Report) -> _Assessed:
    """A mistake in one rule must not cost the user all the others."""
    assessed, failed = [], []
    for failure in _suited(report):
        try:
            assessment = failure.assessment_of(report)
            # With no engine known, only the log can tie one engine's failure to the report.
            if assessment and (report.engine or not failure.engines or assessment.seen or assessment.error):
                assessed.append((failure, assessment))
        except Exception as error:
            _log.debug("the rule %s raised", failure.id, exc_info=True)
            failed.append(_skipped(failure, error))
    _log.debug("rules that answered: %s", ", ".join(failure.id for failure, _ in assessed) or "none")
    return _Assessed(assessed, failed)


def _skipped(failure: Failure, error: Exception) -> str:
    return (
        f"The rule {code(failure.id)} was skipped: it raised {code(type(error).__name__)}, which is a bug in diagtools."
    )


def _suited(report: Report) -> list[Failure]:
    """Advice for another engine or platform would mislead."""
    return [
        failure
        for failure in all_failures()
        if (not failure.engines or report.engine in (*failure.engines, None))
        and (failure.any_platform or report.platform in _NVIDIA_OR_UNKNOWN)
    ]


@dataclass(frozen=True)
class Possibility:
    """A failure that these releases have, and that only what is unknown could rule out."""

    id: str
    title: str
    unknown: tuple[str, ...]


def open_possibilities(report: Report) -> tuple[Possibility, ...]:
    """Return the failures that a vLLM launch may have, where an unknown fact leaves it open."""
    if report.engine != "vllm" or not report.system.package("vllm").value:
        return ()
    found = []
    for failure, assessment in _assessed(report).answers:
        unknown = _open_questions(assessment)
        has_a_sign = failure.affected or _has_answer(assessment, True)
        if unknown and has_a_sign and not _has_answer(assessment, False) and _is_exposed(failure, report):
            found.append(Possibility(failure.id, failure.title, tuple(unknown)))
    return tuple(found)


def open_silent_failures(report: Report) -> tuple[Possibility, ...]:
    """Return the silent failures that a condition points to, and only an unknown fact or version leaves open."""
    found = []
    for failure, assessment in _assessed(report).answers:
        if not failure.is_silent or _has_answer(assessment, False) or not _has_answer(assessment, True):
            continue
        unknown, is_ruled_out = _open_questions(assessment), False
        for releases in failure.affected:
            version = version_fact(report, releases.package).value
            if version is None:
                unknown.append(f"The version of {TITLES.get(releases.package, releases.package)}")
            elif not releases.may_include(version):
                is_ruled_out = True
        if unknown and not is_ruled_out:
            found.append(Possibility(failure.id, failure.title, tuple(unknown)))
    return tuple(found)


def _has_answer(assessment: Assessment, answer: bool) -> bool:
    return any(condition.holds == answer for condition in assessment.conditions)


def _open_questions(assessment: Assessment) -> list[str]:
    return [condition.question for condition in assessment.conditions if condition.holds is None]


def _is_exposed(failure: Failure, report: Report) -> bool:
    return all(releases.may_include(version_fact(report, releases.package).value) for releases in failure.affected)


def _finding(failure: Failure, assessment: Assessment, report: Report) -> Finding | None:
    if report.engine in SERVERS:  # the other engine's releases say nothing, though it may be installed too
        affected = tuple(r for r in failure.affected if r.package == report.engine or r.package not in SERVERS)
        if affected != failure.affected:
            failure = dataclasses.replace(failure, affected=affected)
    status = combined_status([r.status(version_fact(report, r.package).value) for r in failure.affected])
    seen = assessment.seen
    error = assessment.error or (seen.error if seen else None)
    confidence = _confidence(failure, assessment, error, status, report)
    if confidence is None:
        return None
    advice = fitted_to_the_report(assessment.advice, report)
    if confidence == "unexpected" and failure.affected:
        # Telling someone on a fixed release to upgrade to it, or to change what they never set, would mislead.
        advice = (
            "Check that the dump, the command and the log come from the same run, and that no stale install "
            "shadows the one in the dump.",
            "If the files have the failure on a fixed release, report a regression.",
        )
    notes = (_version_note(releases, report) for releases in failure.affected)
    quotes = (
        *assessment.quotes,
        seen.quote if seen else None,
        Quote("error", error.headline, error.place) if error else None,
    )
    return Finding(
        id=failure.id,
        title=failure.title,
        confidence=confidence,
        version_status=status,
        version_note=assessment.version_note or " ".join(notes) or failure.version_note,
        fixed_in=failure.fixed_in,
        explains_root_error=_explains_root_error(error, confidence, report),
        cause=failure.cause,
        evidence=tuple(dict.fromkeys(filter(None, quotes))),
        conditions=tuple(assessment.conditions),
        details=tuple(assessment.details),
        advice=advice,
        cautions=tuple(assessment.cautions),
        values=assessment.values,
        links=_links_for(report.engine, failure.links),
        risk_only=failure.risk_only,
        to_settle=_to_settle(failure, confidence, report),
    )


def _explains_root_error(error: Error | None, confidence: Confidence, report: Report) -> bool:
    is_a_warning = error is not None and (error.type or "").endswith("Warning")
    if is_a_warning and report.described_as in ("slow", "wrong-output"):
        return False  # the engine ran, so a warning that CUDA did not start is from another shell
    if report.root_error:
        return error is report.root_error
    # Where the log has no root error, a line that shows the failure stands in for one.
    return confidence != "at-risk" and (error is None or error.role == "follow-on")


def _links_for(engine: str | None, links: tuple[str, ...]) -> tuple[str, ...]:
    """The other engine's thread would pass for this report's own, and its fix for this report's fix."""
    if engine not in SERVERS:
        return links
    others = [mark for name, server in SERVERS.items() if name != engine for mark in server.link_marks]
    return tuple(link for link in links if not any(mark in link for mark in others))


def _confidence(
    failure: Failure, assessment: Assessment, error: Error | None, status: VersionStatus, report: Report
) -> Confidence | None:
    answers = [condition.holds for condition in assessment.conditions]
    if error is None and assessment.seen is None:
        return "at-risk" if _is_exposed(failure, report) and answers and all(answers) else None
    if failure.is_symptom or assessment.is_symptom:
        return "symptom"
    if report.root_error and error is not report.root_error:
        return "elsewhere"
    if False in answers or status in ("fixed", "not-affected"):
        return "unexpected"
    lacks_version = any(version_fact(report, releases.package).value is None for releases in failure.affected[:1])
    if None in answers or lacks_version or (error and error.in_prose):
        return "likely"
    return "confirmed"


def _version_note(releases: Affected, report: Report) -> str:
    title = TITLES.get(releases.package, releases.package)
    fact = version_fact(report, releases.package)
    if fact.value is None:
        return f"The {title} version is not in the report; {releases.fixed} has the fix."
    name = f"{title} {code(fact.value)}" + (f" ({fact.note})" if fact.origin == "inferred" else "")
    status = releases.status(fact.value)
    if status == "affected":
        return f"{name} is affected; {releases.fixed} has the fix."
    if status == "fixed":
        return f"{name} should have the fix, which came in {releases.fixed}."
    if status == "not-affected":
        return f"{name} is older than the first affected release, {releases.first}."
    version = parse_version(fact.value)
    if version and version > Version(releases.fixed):
        name += f", though numbered after the fix in {releases.fixed},"
    return f"{name} is a dev build, whose number proves nothing."


def _to_settle(failure: Failure, confidence: Confidence, report: Report) -> str:
    """Where the version's number does not decide, the reporter's own code can be run."""
    sentences = []
    needs_a_probe = confidence == "unexpected" and bool(failure.affected)
    for releases in failure.affected:
        printed = version_fact(report, releases.package).value
        if printed is None or releases.status(printed) != "unknown":
            continue
        version = parse_version(printed)
        names_a_commit = version is not None and (version.local or "").startswith("g")
        if names_a_commit and releases.package in SERVERS:
            sentences.append("`diagtools replay` runs its commit.")
        if failure.scenario and releases.package in failure.scenario.releases("broken"):
            needs_a_probe = True
    if failure.scenario and needs_a_probe:
        sentences.append(f"`diagtools reproduce {failure.id} --installed` on that machine settles it.")
    return " ".join(sentences)
