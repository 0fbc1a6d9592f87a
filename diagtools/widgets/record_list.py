"""Every result of a report, each marked with what it was run on."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.output.views.leads import leads_page
from diagtools.output.views.render.blocks import Block, Folded, Paragraph, Picture
from diagtools.output.views.replay import replay_page
from diagtools.output.views.reproduce import reproduction_page
from diagtools.output.views.triage.triage_findings import without_advice
from diagtools.util.text import listing
from diagtools.widgets.bench_step import in_words
from diagtools.widgets.records import Record

_TITLES = {"investigation": "Investigation", "bench": "Bench", "reproducer": "Reproducer"}


def all_results(records: Sequence[Record], basis: str) -> list[Block]:
    """Return a fold for each record, the newest first. `basis` is that of the present facts."""
    return [_folded(record.to_share, basis) for record in reversed(records)]


def _folded(record: Record, basis: str) -> Folded:
    ran_on = record.ran_on
    title = f"{_TITLES[ran_on.kind]} {ran_on.when}"
    if ran_on.basis != basis and not record.reproduction:
        title += ", with other facts"
    blocks: list[Block] = [] if record.reproduction else [Paragraph(ran_on.facts, "Run on:")]
    if changed := in_words(ran_on.changed):
        phrases = [f"{label.lower()} {value}" for label, value in changed.items()]
        blocks.append(Paragraph(f"{listing(phrases)}.", "Changed:"))
    if record.replay:
        title += f". {replay_page.verdict(record.replay).label}"
        blocks += replay_page.page(record.replay)
    if record.leads:
        blocks += leads_page.page(without_advice(record.leads))
    if record.reproduction:
        folded = reproduction_page.folded(record.reproduction)
        title += f". {folded.title}"
        blocks += folded.blocks
    return Folded(title, _without_pictures(blocks))


def _without_pictures(blocks: Sequence[Block]) -> list[Block]:
    """The list grows with each run. Drawing every figure again would slow each control down."""
    kept = (block for block in blocks if not isinstance(block, Picture))
    return [Folded(one.title, _without_pictures(one.blocks)) if isinstance(one, Folded) else one for one in kept]
