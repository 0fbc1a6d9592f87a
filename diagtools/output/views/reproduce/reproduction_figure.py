"""A panel for each run: its outcome in words, over what the failure's own `figure.py` draws."""

from __future__ import annotations

import textwrap

from diagtools.analysis.matching.catalogue import drawing_by, get_failure, module_of
from diagtools.output.views.render.canvas import Figure, rectangle, render_png
from diagtools.output.views.reproduce import run_words
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.util.drawing import BAD, GOOD, NEUTRAL
from diagtools.util.text import printable, shorten

_COLOURS = {"failure-seen": BAD, "healthy": GOOD}


def draw_reproduction(result: Reproduction) -> bytes:
    """Return a PNG with the runs of a result side by side."""

    def draw(figure: Figure) -> None:
        share = 1 / len(result.runs)
        for position, run in enumerate(result.runs):
            _panel(figure, result, run, left=(position + 0.02) * share, width=0.96 * share)

    return render_png((4.9 * len(result.runs), 2.9), draw)


def _panel(figure: Figure, result: Reproduction, run: Run, left: float, width: float) -> None:
    colour, inset = _COLOURS.get(run.outcome, NEUTRAL), 0.04 * width
    figure.add_artist(rectangle((left, 0.03), width, 0.94, fill=False, edgecolor=colour, linewidth=1.2))
    figure.add_artist(rectangle((left, 0.75), width, 0.22, color=colour))
    title = shorten(printable(f"{run_words.path_title([result], run.path)}: {run_words.packages(run)}"), 46)
    figure.text(left + inset, 0.9, title, color="white", weight="bold", fontsize=10.5, va="center")
    figure.text(left + inset, 0.81, run_words.outcome(run), color="white", fontsize=10, va="center")
    if run.evidence:
        figure.text(left + width - inset, 0.05, run_words.evidence(run), ha="right", fontsize=7.5, color=NEUTRAL)
    if run.observed:
        axes = figure.add_axes((left + inset, 0.2, width - 2 * inset, 0.52))
        with drawing_by(result.id):
            module_of(get_failure(result.id), "figure").draw(axes, run.observed)
    else:
        summary = textwrap.fill(shorten(printable(run.summary), 250), 56)
        figure.text(left + inset, 0.4, summary, fontsize=9.5, va="center", color=NEUTRAL)
