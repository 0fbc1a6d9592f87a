"""The real engine's all-reduce, all-to-all and attention choices in one run, with its own reasons."""

from __future__ import annotations

from typing import NamedTuple

from diagtools.output.views.render.blocks import Block, Folded, Paragraph, Picture, Table, Verbatim
from diagtools.output.views.replay.engine_choices_figure import draw_choices
from diagtools.output.views.replay.replay_choices import title_of
from diagtools.output.views.words import capitalised
from diagtools.tasks.replay.replay import Run
from diagtools.util.text import code, listing

_SHOWN = ("all_reduce", "attention", "all_to_all")


class Chosen(NamedTuple):
    """One choice, as it is drawn."""

    title: str
    taken: list[str]
    rejected: list[str]
    instead: str  # why nothing was taken


def section(run: Run) -> list[Block]:
    """Return the figure, and for each choice what the engine logged and rejected."""
    rows = [_chosen(run, name) for name in _SHOWN]
    if not any(row.taken for row in rows):
        return []

    described = "; ".join(f"{row.title}: {', '.join(row.taken) or row.instead}" for row in rows)
    return [
        Picture(lambda: draw_choices(rows), described),
        *(block for name in _SHOWN for block in _reasons(run, name)),
    ]


def _chosen(run: Run, name: str) -> Chosen:
    taken = str(run.chosen[name]).split(", ") if name in run.chosen else []
    instead = "none is used" if run.stage == "request" else "the run ended before it was seen"
    return Chosen(capitalised(title_of(name)), taken, list(run.rejected.get(name, {})), instead)


def _reasons(run: Run, name: str) -> list[Block]:
    logged, rejected = run.reasons.get(name, ()), run.rejected.get(name, {})
    if not (name in run.chosen or logged):
        return []
    said = f"{code(run.chosen[name])}." if name in run.chosen else ""
    if logged:
        said += " The engine's log says:"
    elif not rejected:
        said += " The engine logs no reason."
    blocks: list[Block] = [Paragraph(said.strip(), f"{capitalised(title_of(name))}:")]
    if logged:
        blocks.append(Verbatim("\n".join(logged)))
    if rejected:
        rows = [[code(loser, 80), code(reason, 300)] for loser, reason in rejected.items()]
        blocks.append(Folded(f"What it rejected, and why ({len(rows)})", [Table(["Rejected", "Its reason"], rows)]))
    if asked := run.steered.get(name):
        parts = listing(code(part, 160) for part in asked)
        blocks.append(Paragraph(f"A real machine may choose otherwise, since this was simulated: {parts}."))
    return blocks
