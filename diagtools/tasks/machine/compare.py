"""Compare results, pasted reports and stored files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from diagtools.facts.redact import Redactor
from diagtools.facts.report import Report
from diagtools.ingest.read.report_files import distinctly_named
from diagtools.ingest.read.source import Source
from diagtools.ingest.read.stored_facts import stored_facts
from diagtools.tasks.machine.check import Check
from diagtools.tasks.machine.cluster import Cluster
from diagtools.tasks.machine.comparison import Comparison, compare_reports
from diagtools.tasks.machine.snapshot import Snapshot
from diagtools.tasks.result import load
from diagtools.tasks.triage.diagnose import diagnose, diagnose_sources
from diagtools.tasks.triage.diagnosis import Diagnosis


def compare(sides: Mapping[str, str | Diagnosis | Snapshot | Check]) -> Comparison:
    """Compare results, or the text of reports, each under a name of your choice."""
    reports = {}
    for name, side in sides.items():
        result = diagnose(side) if isinstance(side, str) else side
        reports[name] = result.report
    return compare_reports(reports)


def compare_sources(reports: Sequence[Sequence[Source]], redactor: Redactor | None) -> Comparison:
    """Compare reports that are each given as a list of sources. A report is named after its first source."""
    firsts = distinctly_named(parts[0] for parts in reports)
    sides: dict[str, Report] = {}
    for first, parts in zip(firsts, reports, strict=True):
        sides.update(_sides(first, parts[1:], redactor))
    return compare_reports(sides)


def _sides(source: Source, rest: Sequence[Source], redactor: Redactor | None) -> Iterator[tuple[str, Report]]:
    name = redactor.text(source.name) if redactor else source.name
    stored = stored_facts(source.text)
    if isinstance(stored, dict) and isinstance(cluster := load(stored), Cluster):
        for node, snapshot in cluster.snapshots.items():
            yield f"{name}: {node}", redactor.data(snapshot.report) if redactor else snapshot.report
        return
    yield name, diagnose_sources([source, *rest], redactor).report
