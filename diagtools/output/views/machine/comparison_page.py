"""A comparison as a page."""

from __future__ import annotations

from diagtools.output.views.render.blocks import Block, Heading, Paragraph, Table
from diagtools.output.views.words import plural
from diagtools.tasks.machine.comparison import Comparison, Difference
from diagtools.util.text import code, listing

_ROWS_SHOWN = 60


def page(comparison: Comparison, *, brief: bool = False) -> list[Block]:
    """Return the verdict, then the differences. Those relevant to a known failure come first."""
    differences = comparison.differences
    names = [code(name, 40) for name in comparison.sources]
    relevant = [difference for difference in differences if difference.bears_on]
    verdict = f"{len(differences) or 'No'} {plural('difference', len(differences))}."
    if not differences and not comparison.same:
        verdict = "Nothing to compare: no fact is stated by every side."
    counts = f"Facts that agree: {comparison.same}. Facts that some side does not state: {len(comparison.one_sided)}."
    blocks: list[Block] = [Paragraph(counts, verdict)]
    for name, findings in zip(names, comparison.findings, strict=True):
        if findings:
            found = listing(f"{code(failure_id)} ({code(confidence)})" for failure_id, confidence in findings.items())
            blocks.append(Paragraph(f"{name} has {found}."))

    # Sides that agree throughout share a column, or a cluster would not fit.
    alike: dict[tuple[str | None, ...], list[int]] = {}
    for side in range(len(names)):
        alike.setdefault(tuple(row.values[side] for row in differences), []).append(side)
    columns = {sides[0]: _named([names[side] for side in sides]) for sides in alike.values()}

    def cell(value: str | None) -> str:
        return "not stated" if value is None else code(value, 120)

    def table(rows: list[Difference]) -> list[Block]:
        header = ["", *columns.values()]
        if rows[0].bears_on:
            header.append("Relevant to")
        body = []
        for row in rows[:_ROWS_SHOWN]:
            cells = [code(row.label, 60), *(cell(row.values[side]) for side in columns)]
            if row.bears_on:
                cells.append(", ".join(map(code, row.bears_on)))
            body.append(cells)
        shown: list[Block] = [Table(header, body)]
        if len(rows) > _ROWS_SHOWN:
            shown.append(Paragraph(f"{len(rows) - _ROWS_SHOWN} more are in the JSON."))
        return shown

    if relevant:
        blocks += [Heading("Differences relevant to a known failure", 3), *table(relevant)]
    if others := [difference for difference in differences if not difference.bears_on]:
        blocks += [Heading("Other differences" if relevant else "Differences", 3), *table(others)]
    return blocks


def _named(names: list[str]) -> str:
    return listing(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"
