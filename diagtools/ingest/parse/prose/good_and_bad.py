"""The version that worked and the one that does not, from a reporter's sentences."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Literal

from packaging.version import Version

from diagtools.engines.registry import ANY_ENGINE
from diagtools.engines.release_tables import checked_releases
from diagtools.engines.versions import parse_version
from diagtools.facts.fact import UNKNOWN, Fact
from diagtools.facts.opening import Opening
from diagtools.facts.report import Regression, Report
from diagtools.facts.system import package_name
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.line_index import LineIndex

_MOST_READ, _LONGEST_LINE = 40_000, 1000
_VERSION = r"(?<![\w.])v?(\d{1,2}\.\d{1,2}\.\d{1,2}(?:[.-]post\d|rc\d)?)(?![\w+]|\.[a-z\d])"
_HAS_A_VERSION = lazy_pattern(r"\d\.\d{1,2}\.\d")
_END_OF_A_VERSION = lazy_pattern(r"\.\d{1,2}\.\d")  # it starts with plain text, so the search is fast
_PACKAGES = rf"{ANY_ENGINE}|(?:py)?torch|transformers|triton|cuda|nccl|python|driver|rocm|kernel"
_MENTION = lazy_pattern(rf"(?:\b(?P<owner>{_PACKAGES})\b[^\d]{{0,24}}?)?{_VERSION}")
_LOGGED = lazy_pattern(r'\s*(?:file "|\[(?:\d|rank|pip|conda)|\(\w+ pid=|info |warning |error \d)')
_SENTENCE_END = lazy_pattern(r"[.;!] |。|\b(?=but\b|while\b|whereas\b|however\b)")
_CLAUSE_END = lazy_pattern(r"[,\uff0c]| \((?=[^)]{0,40} )")
_UPGRADE = lazy_pattern(
    rf"(?:upgrad|updat|mov|switch)\w* [^.]{{0,40}}?from [^.\d]{{0,20}}{_VERSION}\W{{0,4}}(?:to|>|→) "
)
_WENT_BACK = lazy_pattern(r"\bdowngrad|\broll(?:ed|ing)? ?back|\brevert")
_GOOD = lazy_pattern(
    r"(?<!not )(?<!n't )(?<!no longer )(?<!stopped )\bwork(?:s|ed|ing)?\b(?!.?around)|\bfine\b|\bok\b|\bgood\b|正常|✅"
    r"|\bis normal|(?:runs?|ran) successfully|\bpass(?:es|ed)\b"
    r"|(?:not|n't) (?:observe|see|seen|happen|occur|present)|\bno (?:such )?(?:issue|problem|error)"
)
_BAD = lazy_pattern(
    r"\bfail|\bcrash|\bbroke|\bbreaks|\bbad\b|\bhangs?\b|\berror|\bproblem|\bissue|\bsince\b|报错|❌"
    r"|(?:not|n't|longer|stopped) work"
)
_NOT_SEEN = lazy_pattern(
    r"\b(?:whether|would|should|might|hoped?|supposed|expected)\b|(?:not|n't) (?:yet )?(?:check|test|sure)"
)
_NO_HELP = lazy_pattern(r"\bstill\b|\bsame\b|\bpersist|\bnot\b|n't|\btr(?:y|ied)\b")
# In a table's row, any of these keeps a version from being the good one.
_FAILED_RUN = lazy_pattern(
    r"\| *\W{0,3}(?:fail|crash|hang|oom|nan\b|garb|wrong|incorrect|corrupt|time[d -]*out|segfault|\w*error)|[❌✗✘]"
)
Verdict = Literal["good", "bad", "doubted"]


def regression_in(report: Report, opening: Opening) -> Regression | None:
    """Return the last version that is said to work, and the first after it that fails or that the report is from."""
    said: dict[str, dict[str, set[Version]]] = {}
    for package, version, verdict in _verdicts(f"{opening.title}\n{opening.text[:_MOST_READ]}", report.engine):
        said.setdefault(package, {"good": set(), "bad": set(), "doubted": set()})[verdict].add(version)
    for package in sorted(said, key=lambda name: name != report.engine):
        running = parse_version(report.system.package(package).value)
        failing = said[package]["bad"]
        # A version that works in one mode and fails in another is no good one.
        works = said[package]["good"] - said[package]["bad"] - said[package]["doubted"]
        good = [one for one in works if one != running and _is_plausible(package, one)]
        for last_good in sorted(good, reverse=True):
            later = [one for one in failing if one > last_good and _is_plausible(package, one)]
            if bad := min(later, default=running if running and running > last_good else None):
                return Regression(package, str(last_good), bad.public)
    return None


def with_failing_version(report: Report) -> Report:
    """Return the report with the version that is said to fail, if it gives the engine's version in no other way."""
    regression, system = report.regression, report.system
    if regression is None or regression.package != report.engine or system.package(regression.package) != UNKNOWN:
        return report
    version = Fact(regression.bad, origin="inferred", note="the first that is said to fail")
    system = dataclasses.replace(system, packages={**system.packages, regression.package: version})
    environment = dataclasses.replace(report.environment, system=system)
    return dataclasses.replace(report, environments=(environment, *report.environments[1:]))


def _verdicts(text: str, engine: str | None) -> Iterator[tuple[str, Version, Verdict]]:
    lines = text.lower().split("\n")
    lines = list(_with_columns_as_rows(lines)) if "\n|" in text else lines
    for line in (lines[position] for position in LineIndex(lines).matching([_END_OF_A_VERSION])):
        if len(line) > _LONGEST_LINE or _LOGGED.match(line):
            continue
        if line.lstrip().startswith("|") and engine and _FAILED_RUN.search(line):
            yield from (
                (package_name(found["owner"] or engine), Version(found[2]), "doubted")
                for found in _MENTION.finditer(line)
            )
        package = engine  # a version with no name before it is of the package that was last named
        for statement in _statements(line):
            upgrade, verdict = _UPGRADE.search(statement), _verdict_of(statement)
            for found in _MENTION.finditer(statement):
                package = found["owner"] or package
                if upgrade and verdict != "good" and package:
                    yield package_name(package), Version(found[2]), "good" if found[2] == upgrade[1] else "bad"
                elif verdict and package and not upgrade:
                    yield package_name(package), Version(found[2]), verdict


def _with_columns_as_rows(lines: list[str]) -> Iterator[str]:
    """Of a table with a column for each version, yield the rows in which the versions differ, one cell at a time."""
    header: list[str] = []
    for line in lines:
        cells = line.strip().split("|") if line.startswith("|") else []
        if not header or len(cells) != len(header):
            header = cells if sum(bool(_HAS_A_VERSION.search(cell)) for cell in cells) > 1 else []
            yield line
            continue
        pairs = [(name, cell) for name, cell in zip(header, cells, strict=True) if _HAS_A_VERSION.search(name)]
        if len({_verdict_of(cell) for _, cell in pairs}) > 1:
            yield from (f"{name} {cell}" for name, cell in pairs)


def _statements(line: str) -> Iterator[str]:
    """Yield each clause that has a version, with the clauses after it that have none. Questions are left out."""
    for sentence in _SENTENCE_END.split(line):
        statements: list[str] = []
        for clause in [] if sentence.rstrip().endswith("?") else _CLAUSE_END.split(sentence):
            if _HAS_A_VERSION.search(clause):
                statements.append(clause)
            elif statements and not _verdict_of(statements[-1]):
                statements[-1] += f" {clause}"
        yield from statements


def _verdict_of(statement: str) -> Verdict | None:
    if _NOT_SEEN.search(statement):
        return None
    if _WENT_BACK.search(statement):  # "rolling back to 0.4.1 fixes the issue"
        return None if _NO_HELP.search(statement) else "good"
    rest, is_good = _GOOD.subn("", statement)
    is_bad = bool(_BAD.search(rest))
    if bool(is_good) == is_bad:
        return None
    return "good" if is_good else "bad"


def _is_plausible(package: str, version: Version) -> bool:
    """Only an engine's versions count, and a number far past its releases is of something else."""
    releases = checked_releases(package)
    return bool(releases) and version.release[:2] <= (releases[-1].major, releases[-1].minor + 5)
