"""How far each run of a replay got."""

from __future__ import annotations

import textwrap

from diagtools.output.views.render.canvas import Axes, Figure, draw_cell, render_png
from diagtools.output.views.replay import replay_words
from diagtools.output.views.words import plain
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import STAGES, Replay, Run
from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes
from diagtools.util.text import printable

# In inches.
_WIDTH, _GAP = 9.6, 0.05
_NAME, _STAGE, _HEADER, _ROW = 1.75, 0.77, 0.36, 0.42
_MOST_WORKAROUNDS = 4


def draw_stages(replay: Replay) -> bytes:
    """Return a PNG with a row of stages for each launch, for the first release that started, and for workarounds."""
    runs = [*replay_words.compared_runs(replay), *what_ran.workaround_runs(replay)[:_MOST_WORKAROUNDS]]

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)
        for column, stage in enumerate(STAGES):
            axes.text(_NAME + _STAGE * (column + 0.5), _HEADER - 0.08, stage, ha="center", fontsize=8, color=NEUTRAL)
        for row, run in enumerate(runs):
            _stage_row(axes, replay, run, _HEADER + _ROW * row)

    return render_png((_WIDTH, _HEADER + _ROW * len(runs) + 0.08), draw)


def _stage_row(axes: Axes, replay: Replay, run: Run, top: float) -> None:
    middle = top + (_ROW - _GAP) / 2
    if run.change:
        changed = printable(f"{run.name} {run.change}")
        name = "\n".join(textwrap.wrap(changed, 26, max_lines=2, placeholder="…", break_on_hyphens=False))
    else:
        name = "\n".join(textwrap.wrap(plain(replay_words.releases([run])), 20, max_lines=2, placeholder="…"))
    axes.text(_NAME - 0.08, middle, name, ha="right", va="center", fontsize=8 if run.change else 9.5)
    colour, mark = replay_words.look(replay, run)
    looks = {
        "ran": (replay_words.PASSED, "✓"),
        "skipped": ("white", "skipped"),
        "not reached": ("white", ""),
        "ended": (colour, mark),
    }
    for column, state in enumerate(replay_words.stage_states(run).values()):
        draw_cell(axes, (_NAME + _STAGE * column, top, _STAGE - _GAP, _ROW - _GAP), *looks[state])
    ink = colour if colour in (BAD, GOOD) else NEUTRAL
    said = replay_words.outcome(replay, run)
    axes.text(_NAME + _STAGE * len(STAGES) + 0.04, middle, said, va="center", fontsize=9, weight="bold", color=ink)
