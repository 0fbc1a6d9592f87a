"""What the engine chose in a replay, with a mark on each choice that a stand-in may have decided."""

from __future__ import annotations

from diagtools.output.views.render.blocks import Block, Folded, Items, Paragraph, Table
from diagtools.output.views.replay import replay_words
from diagtools.output.views.words import capitalised
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.util.text import code, listing

_TITLES = {
    "attention": "attention",
    "moe": "MoE",
    "linear": "linear",
    "block_size": "block size",
    "kernel_block_size": "kernel's page",
    "graph_mode": "graph mode",
    "fusion": "fusion",
    "all_reduce": "all-reduce",
    "all_to_all": "all-to-all",
}
_DOUBTED = "may differ on a real machine"


def section(replay: Replay) -> list[Block]:
    """Return a table of the choices on each compared release, then what steered them and what was rejected."""
    runs = _runs_that_chose(replay)
    if not runs:
        return []
    names = dict.fromkeys(name for run in runs for name in _names(run))
    rows = [[title_of(name), *(_value(run, name) for run in runs)] for name in names]
    blocks: list[Block] = [Table(["Choice", *(replay_words.releases([run]) for run in runs)], rows)]
    asked = dict.fromkeys(
        f"{title_of(name)}: {listing(code(stand_in, 160) for stand_in in stand_ins)}"
        for run in runs
        for name, stand_ins in run.steered.items()
        if name in run.chosen and stand_ins
    )
    if asked:
        doubt = Paragraph("The engine asked these while it chose, so a real machine may choose otherwise.")
        blocks.append(Folded("Simulated parts that may have decided a choice", [doubt, Items(list(asked))]))
    rejected = [
        [code(run.name, 60), title_of(name), code(loser, 80), code(reason, 300)]
        for run in runs
        for name, losers in run.rejected.items()
        for loser, reason in losers.items()
    ]
    if rejected:
        table = Table(["Release", "Choice", "Rejected", "The engine's reason"], rejected)
        blocks.append(Folded(f"What it rejected ({len(rejected)})", [table]))
    return blocks


def in_brief(replay: Replay) -> list[str]:
    """Return a sentence with the choices of one run, and one for each compared release that chose otherwise."""
    runs = _runs_that_chose(replay)
    sentences = []
    for run in runs:
        names = [name for name in _names(run) if run is runs[0] or _value(run, name) != _value(runs[0], name)]
        chosen = "; ".join(f"{title_of(name)} {_value(run, name)}" for name in names)
        is_plainly_the_launch = run is replay.runs[0] and len(runs) == 1
        where = f"On {code(run.name, 60)}" if run is runs[0] else f"What differs on {code(run.name, 60)}"
        if chosen:
            sentences.append(f"{chosen}." if is_plainly_the_launch else f"{where}: {chosen}.")
    return sentences


def by_title(run: Run) -> dict[str, str]:
    """Return each choice of one run, under a title that can start a row."""
    return {capitalised(title_of(name)): _value(run, name) for name in _names(run)}


def _runs_that_chose(replay: Replay) -> list[Run]:
    return [run for run in replay_words.compared_runs(replay) if run.chosen]


def _names(run: Run) -> list[str]:
    return [name for name in {**_TITLES, **run.chosen} if name in run.chosen]


def title_of(name: str) -> str:
    """Return what a choice is called in a sentence."""
    return _TITLES.get(name) or code(name, 40)


def _value(run: Run, name: str) -> str:
    if name not in run.chosen:
        return "not seen"
    value = run.chosen[name]
    if isinstance(value, bool):
        text = "on" if value else "off"
    elif isinstance(value, list | tuple):
        text = ", ".join(code(item, 80) for item in value) or "none"
    else:
        text = code(value, 160)
    return f"{text} ({_DOUBTED})" if name in run.steered else text
