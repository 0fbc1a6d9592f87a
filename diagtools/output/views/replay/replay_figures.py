"""How far each run of a replay got, and the strip of the releases that were tried."""

from __future__ import annotations

import math
import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diagtools.output.views.render.canvas import draw_cell, render_png
from diagtools.output.views.replay import replay_words
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import STAGES, Replay, Run
from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes
from diagtools.util.text import printable, shorten

_COLOURS = {
    "same-error": BAD,
    "started": GOOD,
    **dict.fromkeys(("other-error", "reached-site"), "#F0E442"),
    **dict.fromkeys(("simulation-stopped", "hung"), "#BBBBBB"),
}
_PASSED = "#CFE5F3"  # paler than a start, since passing a stage proves little
# In inches.
_WIDTH, _MARGIN, _GAP = 9.6, 0.15, 0.05
_NAME, _STAGE, _HEADER, _ROW = 1.75, 0.77, 0.36, 0.42
_RELEASE, _STRIP = 0.93, 1.2
_MOST_IN_A_STRIP, _MOST_WORKAROUNDS = 10, 4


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
        name = "\n".join(textwrap.wrap(replay_words.releases([run]).replace("`", ""), 20, max_lines=2, placeholder="…"))
    axes.text(_NAME - 0.08, middle, name, ha="right", va="center", fontsize=8 if run.change else 9.5)
    colour, mark = _look(replay, run)
    looks = {
        "ran": (_PASSED, "✓"),
        "skipped": ("white", "skipped"),
        "not reached": ("white", ""),
        "ended": (colour, mark),
    }
    for column, state in enumerate(replay_words.stage_states(run).values()):
        draw_cell(axes, (_NAME + _STAGE * column, top, _STAGE - _GAP, _ROW - _GAP), *looks[state])
    ink = colour if colour in (BAD, GOOD) else NEUTRAL
    said = replay_words.outcome(replay, run)
    axes.text(_NAME + _STAGE * len(STAGES) + 0.04, middle, said, va="center", fontsize=9, weight="bold", color=ink)


def draw_releases(replay: Replay) -> bytes:
    """Return a PNG with a cell for each release that was tried, in the order of their versions."""
    runs, fixed = what_ran.by_version(replay), what_ran.fixed_run(replay)
    strips = math.ceil(len(runs) / _MOST_IN_A_STRIP)
    across = math.ceil(len(runs) / strips)

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)
        axes.text(
            _MARGIN,
            0.2,
            f"The {'revisions' if any(run.revision for run in runs) else 'releases'} that were tried, oldest first",
            va="center",
            fontsize=9,
            color=NEUTRAL,
        )
        for position, run in enumerate(runs):
            left, top = _MARGIN + _RELEASE * (position % across), 0.42 + _STRIP * (position // across)
            centre = left + (_RELEASE - _GAP) / 2
            is_named = run is fixed or run.purpose in ("launch", "good")
            release = shorten(printable(run.name), 12)
            axes.text(centre, top + 0.14, release, ha="center", fontsize=8.5, weight="bold" if is_named else "normal")
            draw_cell(axes, (left, top + 0.22, _RELEASE - _GAP, 0.42), *_look(replay, run))
            is_first = run is fixed and not what_ran.is_over_the_card(replay, run)
            said = textwrap.fill(
                f"first that {replay_words.works(replay)}" if is_first else replay_words.outcome(replay, run), 13
            )
            weight = "bold" if is_first else "normal"
            axes.text(centre, top + 0.7, said, ha="center", va="top", fontsize=8, color=NEUTRAL, weight=weight)

    return render_png((max(3.2, 2 * _MARGIN + _RELEASE * across), 0.34 + _STRIP * strips), draw)


def _look(replay: Replay, run: Run) -> tuple[str, str]:
    """The colour and the mark of a run's outcome."""
    if run.outcome == "started" and (run.null_pointers or what_ran.is_over_the_card(replay, run)):
        return BAD, "!"
    if run.outcome == "started" and (run.passed_over or replay.verdict == "incomplete"):
        return _PASSED, "?"
    if run.outcome == "other-error" and replay.verdict is None:
        return BAD, "✗"
    return _COLOURS.get(run.outcome, "white"), replay_words.OUTCOMES[run.outcome][1]
