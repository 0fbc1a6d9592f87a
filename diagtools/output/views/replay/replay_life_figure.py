"""The life of a bug on one strip: the commit that caused it, the reporter's revision, and the commit that fixed it."""

from __future__ import annotations

from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from diagtools.output.views.render.canvas import draw_cell, render_png
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.search.commit_results import Culprit
from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes
from diagtools.util.text import printable, shorten

# In inches.
_MARGIN, _CELL, _GAP, _TOP, _HEIGHT = 0.15, 0.95, 0.22, 0.62, 0.4


class Cell(NamedTuple):
    """One run on the strip."""

    role: str  # that of a named commit starts with "the"
    name: str
    result: str  # "works" or "fails"
    number: str = ""
    day: str = ""


def draw_life(replay: Replay) -> bytes:
    """Return a PNG of the runs that show the cause and the fix, oldest first."""
    cells = _cells(replay)

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)
        for place, cell in enumerate(cells):
            left = _MARGIN + (_CELL + _GAP) * place
            centre, fails, is_named = left + _CELL / 2, cell.result == "fails", cell.role.startswith("the ")
            axes.text(centre, 0.25, cell.role, ha="center", fontsize=9, weight="bold" if is_named else "normal")
            axes.text(centre, 0.48, cell.number, ha="center", fontsize=9, weight="bold")
            draw_cell(axes, (left, _TOP, _CELL, _HEIGHT), BAD if fails else GOOD, cell.result)
            if is_named:
                axes.add_patch(Rectangle((left, _TOP), _CELL, _HEIGHT, fill=False, edgecolor="black", linewidth=2))
            below = f"{shorten(printable(cell.name), 12)}\n{shorten(printable(cell.day), 10)}"
            axes.text(centre, _TOP + _HEIGHT + 0.08, below, ha="center", va="top", fontsize=8, color=NEUTRAL)
            if place:
                line = "-" if is_named else ":"  # a named commit follows its parent at once
                ends, middle = [left - _GAP, left], [_TOP + _HEIGHT / 2] * 2
                axes.plot(ends, middle, line, color=NEUTRAL, linewidth=1.2, scalex=False, scaley=False)

    return render_png((2 * _MARGIN + (_CELL + _GAP) * len(cells) - _GAP, 1.5), draw)


def _cells(replay: Replay) -> list[Cell]:
    def pair(culprit: Culprit | None, role: str, before: str, after: str) -> list[Cell]:
        if culprit is None or culprit.commit is None:
            return []
        number = f"#{culprit.number}" if culprit.number else ""
        named = Cell(role, replay.runs[culprit.after].name, after, number, culprit.day or "")
        return [Cell("its parent", replay.runs[culprit.before].name, before), named]

    cells = pair(replay.caused_by, "the cause", "works", "fails")
    cells.append(Cell("reported", what_ran.main_run(replay).name, "fails"))
    cells += pair(replay.fixed_by, "the fix", "fails", "works")
    # After a named fix, a release would seem to have it. One from an older branch may never have had the bug.
    if (fixed := what_ran.fixed_run(replay)) and cells[-1].role == "reported":
        cells.append(Cell("a release", fixed.name, "works"))
    elif what_ran.fails_on_main(replay) and what_ran.main_run(replay).name != what_ran.MAIN:
        cells.append(Cell("today", what_ran.MAIN, "fails"))
    return cells
