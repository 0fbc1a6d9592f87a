"""Open anything that diagtools stored, and compare results of any kind."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from diagtools.facts.redact import Redactor
from diagtools.facts.report import Report
from diagtools.facts.storage import load_document, load_report
from diagtools.ingest.read.report_files import distinctly_named
from diagtools.ingest.read.source import Source
from diagtools.ingest.read.stored_facts import stored_facts
from diagtools.tasks.backlog.backlog import Backlog
from diagtools.tasks.bench.timing import load_timing
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.machine.check import Check
from diagtools.tasks.machine.cluster import Cluster, load_cluster
from diagtools.tasks.machine.comparison import Comparison, compare_reports
from diagtools.tasks.machine.snapshot import Snapshot, load_snapshot
from diagtools.tasks.reproduce.reproduction import load_reproduction
from diagtools.tasks.triage.diagnosis import Diagnosis, diagnose, diagnose_sources
from diagtools.util.errors import InputError


def load(document: dict[str, Any]) -> Any:
    """A result's `to_dict()` back to that result. Stored facts give a Diagnosis."""
    kind = document.get("kind") if isinstance(document, dict) else None
    if kind == "snapshot":
        return load_snapshot(document)
    if kind == "timing":
        return load_timing(document)
    if kind == "reproduction":
        return load_reproduction(document)
    if kind == "leads":
        return load_document(Leads, document, "leads")
    if kind == "backlog":
        return load_document(Backlog, document, "backlog")
    if kind == "cluster":
        return load_cluster(document)
    if kind == "comparison":
        return _load_comparison(document)
    return (Check if kind == "check" else Diagnosis)(load_report(document))


def _load_comparison(document: dict[str, Any]) -> Comparison:
    comparison = load_document(Comparison, document, "comparison")
    rows = (comparison.findings, *(row.values for row in (*comparison.differences, *comparison.one_sided)))
    if any(len(row) != len(comparison.sources) for row in rows):
        raise InputError("the comparison document is damaged: a row does not fit its sources")
    return comparison


def find_leads(diagnosis: Diagnosis, *, progress: bool = False) -> Leads:
    """Fetch the crashing code, see whether a later release changed it, and check the report's packages."""
    from diagtools.tasks.leads import lead_search

    if not isinstance(diagnosis, Diagnosis):
        raise TypeError(f"find_leads() takes what diagnose() returns, not {type(diagnosis).__name__}")
    return lead_search.find_leads(diagnosis._report, progress=progress, withheld=diagnosis._no_leads_because)


def compare(sides: Mapping[str, str | Diagnosis | Snapshot | Check]) -> Comparison:
    """Compare results, or the text of reports, each under a name of your choice."""
    return compare_reports(
        {n: (diagnose(side) if isinstance(side, str) else side)._report for n, side in sides.items()}
    )


def compare_sources(reports: Sequence[Sequence[Source]], redactor: Redactor | None) -> Comparison:
    """Each report has its parts, and is named after the first."""
    firsts = distinctly_named(parts[0] for parts in reports)
    sides = (_sides(first, parts[1:], redactor) for first, parts in zip(firsts, reports, strict=True))
    return compare_reports(dict(side for found in sides for side in found))


def _sides(source: Source, rest: Sequence[Source], redactor: Redactor | None) -> Iterator[tuple[str, Report]]:
    name, stored = redactor.text(source.name) if redactor else source.name, stored_facts(source.text)
    if isinstance(stored, dict) and isinstance(cluster := load(stored), Cluster):
        for node, snapshot in cluster._snapshots.items():
            yield f"{name}: {node}", redactor.data(snapshot._report) if redactor else snapshot._report
        return
    yield name, diagnose_sources([source, *rest], redactor)._report
