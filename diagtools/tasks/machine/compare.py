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
    return compare_reports({n: (diagnose(side) if isinstance(side, str) else side).report for n, side in sides.items()})


def compare_sources(reports: Sequence[Sequence[Source]], redactor: Redactor | None) -> Comparison:
    """Each report has its parts, and is named after the first."""
    firsts = distinctly_named(parts[0] for parts in reports)
    sides = (_sides(first, parts[1:], redactor) for first, parts in zip(firsts, reports, strict=True))
    return compare_reports(dict(side for found in sides for side in found))


def _sides(source: Source, rest: Sequence[Source], redactor: Redactor | None) -> Iterator[tuple[str, Report]]:
    name, stored = redactor.text(source.name) if redactor else source.name, stored_facts(source.text)
    if isinstance(stored, dict) and isinstance(cluster := load(stored), Cluster):
        for node, snapshot in cluster.snapshots.items():
            yield f"{name}: {node}", redactor.data(snapshot.report) if redactor else snapshot.report
        return
    yield name, diagnose_sources([source, *rest], redactor).report
