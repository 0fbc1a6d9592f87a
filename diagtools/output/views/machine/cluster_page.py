"""A Ray cluster as a page."""

from __future__ import annotations

from diagtools.analysis.health import health_remarks
from diagtools.facts.report import Report
from diagtools.output.views.machine import comparison_page, machine_words, snapshot_page
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Paragraph, Table, Verbatim
from diagtools.output.views.words import plural
from diagtools.tasks.machine.cluster import Cluster
from diagtools.util.text import code, listing


def page(cluster: Cluster, *, brief: bool = False) -> list[Block]:
    """Return the node that is unlike the rest, a row for each node, and how they differ."""
    comparison, odd = cluster.comparison, cluster.odd_facts
    if comparison is None:
        verdict = Paragraph("Fewer than two nodes gave a snapshot.", "Nothing to compare.")
    elif odd:
        basis = ""
        if len(comparison.sources) == 2:
            basis = f"With two nodes, {code(comparison.sources[0])} is taken as the norm."
        verdict = Paragraph(basis, f"The odd {plural('one', len(odd))} out: {listing(map(code, odd))}.")
    else:
        verdict = Paragraph(f"{listing(map(code, comparison.sources))} agree.", "No odd one out.")
    reports: dict[str, Report] = {name: snapshot.report for name, snapshot in cluster.snapshots.items()}
    rows = [
        [
            f"{code(node.name)} (head)" if node.head else code(node.name),
            code(node.id),
            machine_words.machine(reports[node.name]) if node.snapshot else f"No snapshot: {code(node.error)}",
        ]
        for node in cluster.nodes
    ]
    blocks: list[Block] = [verdict, Table(["Node", "Ray id", "Machine"], rows)]
    problems = []
    for name, report in reports.items():
        problems += [f"{code(name)}: {remark.text}" for remark in health_remarks(report) if remark.is_problem]
    if problems:
        blocks += [Heading("Problems", 3), Items(problems)]
    if comparison:
        blocks += comparison_page.page(comparison)[1:]  # without its own verdict
    if not brief:
        for name, snapshot in cluster.snapshots.items():
            blocks.append(Folded(f"The dump of {code(name)}", [Verbatim(snapshot_page.text(snapshot))]))
    return blocks
