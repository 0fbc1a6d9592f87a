"""A line for each failure: its broken and its fixed run in words, and how long each took."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.output.views.render.canvas import Axes, Figure, rectangle, render_png
from diagtools.output.views.reproduce import run_words
from diagtools.tasks.reproduce.reproduction import Reproduction, Run
from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes
from diagtools.util.text import printable, shorten

_WIDTH, _ROW, _HEADER = 10.4, 0.66, 0.4  # inches
_CELLS, _CELL, _BARS, _LONGEST_BAR = 2.55, 2.95, 8.6, 1.05
_LOOKS = {"failure-seen": (BAD, "✗"), "healthy": (GOOD, "✓")}


def draw_overview(lines: Sequence[Reproduction]) -> bytes:
    """Return a PNG with one row for each of these results."""
    height = _HEADER + _ROW * len(lines) + 0.1
    slowest = max((run.seconds or 0 for line in lines for run in line.runs), default=0) or 1

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)
        paths = [run_words.path_title(lines, run.path) for run in max(lines, key=lambda line: len(line.runs)).runs]
        columns = [(_CELLS + _CELL * position, path) for position, path in enumerate(paths)]
        for x, title in ((0.1, "Failure"), *columns, (_BARS, "Time")):
            axes.text(x, 0.22, title, weight="bold", va="center", fontsize=10)
        for row, line in enumerate(lines):
            top = _HEADER + _ROW * row
            axes.text(0.1, top + 0.14, shorten(printable(line.id), 32), va="center", fontsize=9.5)
            first = line.runs[0]
            evidence = run_words.EVIDENCE_LABELS.get(first.evidence, "")
            if first.evidence == "recorded" and (gpu := first.machine.get("gpu")):
                evidence += f" on {shorten(printable(gpu), 20)}"
            axes.text(0.1, top + 0.33, shorten(run_words.what_it_shows(line), 40), va="center", fontsize=8)
            axes.text(0.1, top + 0.5, evidence, va="center", fontsize=8, color=NEUTRAL)
            for position, run in enumerate(line.runs):
                _run(axes, run, position, top, slowest)

    return render_png((_WIDTH, height), draw)


def _run(axes: Axes, run: Run, position: int, top: float, slowest: float) -> None:
    colour, mark = _LOOKS.get(run.outcome, ("#777777", "?"))
    left = _CELLS + _CELL * position
    axes.add_patch(rectangle((left, top + 0.04), _CELL - 0.08, _ROW - 0.1, color=colour, linewidth=0))
    axes.text(left + 0.08, top + 0.21, f"{mark} {run_words.outcome(run)}", color="white", va="center", fontsize=8.8)
    axes.text(
        left + 0.08, top + 0.44, shorten(printable(run_words.packages(run)), 44), color="white", va="center", fontsize=8
    )
    if run.seconds is not None:
        length = max(0.015, _LONGEST_BAR * run.seconds / slowest)
        y = top + 0.1 + 0.23 * position
        axes.add_patch(rectangle((_BARS, y), length, 0.19, color=colour, linewidth=0))
        axes.text(_BARS + length + 0.05, y + 0.1, run_words.duration(run), va="center", fontsize=8, color=NEUTRAL)
