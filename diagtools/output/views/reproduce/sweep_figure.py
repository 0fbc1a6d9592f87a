"""A cell for each release, marked and coloured by its outcome, under a legend in words."""

from __future__ import annotations

import math

from diagtools.output.views.render.canvas import Figure, draw_cell, render_png
from diagtools.output.views.reproduce.run_words import OUTCOMES, swept_release
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes
from diagtools.util.text import shorten

_CELL, _ROW, _MARGIN, _LEGEND, _MOST_IN_A_ROW = 0.235, 1.3, 0.15, 0.45, 44  # inches, and cells
_COLOURS = {"failure-seen": BAD, "healthy": GOOD, "not-applicable": "#DDDDDD", "other-error": "#F0E442"}


def draw_sweep(result: Reproduction) -> bytes:
    """Return a PNG of a sweep, with one cell for each release."""
    rows = math.ceil(len(result.runs) / _MOST_IN_A_ROW)
    across = math.ceil(len(result.runs) / rows)

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)

        def cell(x: float, y: float, height: float, outcome: str) -> None:
            draw_cell(axes, (x, y, _CELL - 0.03, height), _COLOURS.get(outcome, "white"), OUTCOMES[outcome][1])

        left = _MARGIN
        for outcome, (word, _) in OUTCOMES.items():
            if count := sum(run.outcome == outcome for run in result.runs):
                cell(left, 0.1, 0.22, outcome)
                axes.text(left + _CELL + 0.04, 0.22, f"{word} ({count})", va="center", fontsize=9.5)
                left += _CELL + 0.6 + 0.075 * len(word)
        for position, run in enumerate(result.runs):
            x, y = _MARGIN + _CELL * (position % across), _LEGEND + _ROW * (position // across)
            cell(x, y, 0.38, run.outcome)
            look = {"color": BAD, "weight": "bold"} if run.outcome == "failure-seen" else {"color": NEUTRAL}
            label = shorten(swept_release(result, run), 12)
            axes.text(x + _CELL / 2, y + 0.43, label, look, rotation=90, ha="center", va="top", fontsize=8)

    return render_png((max(7.5, 2 * _MARGIN + _CELL * across), _LEGEND + _ROW * rows), draw)
