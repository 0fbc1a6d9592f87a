"""A timing as a page."""

from __future__ import annotations

from diagtools.output.views.machine.timing_figure import draw_timing
from diagtools.output.views.render.blocks import Block, Folded, Heading, Items, Paragraph, Picture, Table
from diagtools.output.views.words import plain
from diagtools.tasks.bench.subjects import ALLREDUCE, PAGES, get_subject
from diagtools.tasks.bench.timing import Row, Timing
from diagtools.util.text import code, listing

_NOISE = 1.05  # a ratio of two medians up to this counts as no cost


def page(timing: Timing, *, brief: bool = False) -> list[Block]:
    """Return the page of a timing: where it ran, its figure and table, and remarks on them."""

    ran_on, label = _provenance(timing)
    subject = get_subject(timing.id)
    timed = [row for row in timing.rows if row.median_us]
    blocks: list[Block] = [Heading(subject.title, 3)]
    if subject.experimental:
        blocks.append(Paragraph(f"So far {subject.experimental}.", "Experimental."))
    if timing.reason:
        blocks.append(Paragraph(f"{timing.reason}.", "Not run here:"))
    if timing.evidence:
        compiling = f" Compiling took {timing.compile_seconds:g} s more." if timing.compile_seconds else ""
        blocks.append(Paragraph(f"{ran_on}.{compiling}", label))
    if answer := _cost_of_smaller_pages(timing, timed):
        blocks.append(answer)
    if timed:
        legend = (
            "Medians in microseconds, with the 10th to 90th percentile. Each output was checked before it was timed."
        )
        table: list[Block] = [_table(timed), Paragraph(legend)]
        blocks += (
            table
            if brief
            else [
                Picture(lambda: draw_timing(timing, caption=plain(f"{label} {ran_on}")), subject.title),
                Folded("The numbers", table),
            ]
        )
    untimed: dict[str | None, list[str]] = {}
    for row in timing.rows:
        if not row.median_us:
            untimed.setdefault(row.reason, []).append(code(row.variant))
    remarks = [f"{listing(dict.fromkeys(variants))}: {reason}." for reason, variants in untimed.items()]
    remarks += [*_bandwidth(timing, timed), *_against_unfused(timing, timed)]
    remarks += [f"Reported upstream, not measured here. {figure}" for figure in subject.reported]
    if remarks:
        blocks.append(Items(remarks))
    if timed:
        blocks.append(Paragraph(subject.method, "Method."))
    return blocks


def _provenance(timing: Timing) -> tuple[str, str]:
    """Return a phrase that says when and on what machine the timing ran, and the label that goes before it."""
    machine = timing.machine
    ranks = f"{code(machine['ranks'])} ranks on " if "ranks" in machine else ""
    versions = {"driver": machine.get("driver"), "torch": machine.get("torch")}
    versions["FlashInfer"] = timing.packages.get("flashinfer-python")
    software = ", ".join(f"{name} {code(version)}" for name, version in versions.items() if version)
    label = {"recorded": "Recorded", "hardware": "Measured", "cpu": "Measured on the CPU, which says nothing of GPUs,"}
    where = f"on {code(timing.date)}: {ranks}{code(machine.get('gpu') or machine.get('cpu'))}, {software}"
    return where, label[timing.evidence or "recorded"]


def _table(rows: list[Row]) -> Table:
    variants = list(dict.fromkeys(row.variant for row in rows))
    cases: dict[tuple[int, ...], dict[str, str]] = {}
    for row in rows:
        cell = f"{row.median_us:.4g} ({row.p10_us or 0:.4g}-{row.p90_us or 0:.4g})"
        cases.setdefault(tuple(row.case.values()), {})[row.variant] = cell
    header = [*map(code, rows[0].case), *map(code, variants)]
    return Table(header, [[*map(str, case), *(cells.get(v, "") for v in variants)] for case, cells in cases.items()])


def _bandwidth(timing: Timing, rows: list[Row]) -> list[str]:
    best = max(rows, key=lambda row: row.gb_per_s or 0, default=None)
    if best is None or not best.gb_per_s or "copy_gb_per_s" not in timing.card:
        return []
    peak = f", and its peak is {timing.card['peak_gb_per_s']:,.0f}" if "peak_gb_per_s" in timing.card else ""
    copy = f"A copy on this card moves {timing.card['copy_gb_per_s']:,.0f}{peak}."
    return [f"The best bandwidth is {best.gb_per_s:,.0f} GB/s, by {code(best.variant)}. {copy}"]


def _cost_of_smaller_pages(timing: Timing, rows: list[Row]) -> Paragraph | None:
    """Compare the whole block with the page that the fix uses, in the one kernel that takes both."""
    whole, split = (
        {tuple(row.case.values()): row.median_us or 0 for row in rows if row.variant == f"native, page {page}"}
        for page in (544, 32)
    )
    ratios = [split[case] / whole[case] for case in whole if case in split]
    if timing.id != PAGES or not ratios:
        return None
    label = "Smaller pages cost next to nothing here." if max(ratios) <= _NOISE else "Smaller pages cost time here."
    compared = f"{min(ratios):.2f} to {max(ratios):.2f} times as long with pages of 32 as with one of 544"
    return Paragraph(f"In {len(ratios)} cases, the native kernel takes {compared}.", label)


def _against_unfused(timing: Timing, rows: list[Row]) -> list[str]:
    plain = {row.case.get("kib"): row.median_us for row in rows if row.variant == "unfused" and timing.id == ALLREDUCE}
    sentences = []
    for variant in ("trtllm", "mnnvl"):
        shared = [row for row in rows if row.variant == variant and row.case.get("kib") in plain]
        if ratios := {row.case["kib"]: (row.median_us or 0) / (plain[row.case["kib"]] or 1) for row in shared}:
            slower = [kib for kib, ratio in ratios.items() if ratio > 1]
            where = f"slower than no fusion at {listing(slower)} KiB" if slower else "never slower than no fusion"
            least, most = min(ratios.values()), max(ratios.values())
            sentences.append(f"{code(variant)} is {where}: it takes {least:.2g} to {most:.2g} times as long.")
    return sentences
