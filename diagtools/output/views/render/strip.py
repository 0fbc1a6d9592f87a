"""Revisions in a row, oldest first: a cell for each, with its name above and its result below."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from diagtools.output.views.render.blocks import Picture
from diagtools.output.views.render.canvas import Axes, draw_cell, render_png
from diagtools.util.drawing import NEUTRAL, blank_axes
from diagtools.util.text import printable, shorten

_MOST_IN_A_ROW, _LONGEST_WORD = 8, 13
# In inches.
_MARGIN, _TITLE, _CELL, _GAP, _HEIGHT, _ROW, _LINE = 0.15, 0.35, 0.88, 0.32, 0.42, 1.35, 0.17


class Cell(NamedTuple):
    """One revision."""

    above: Sequence[str]  # one or two lines
    colour: str
    mark: str
    below: str
    stands_out: bool = False
    follows_at_once: bool = False  # no commit lies between the cell before and this one
    skipped: int = 0  # the commits that do, if they were counted


def strip(cells: Sequence[Cell], description: str, title: str = "") -> Picture:
    """Return the picture of these cells. A long strip goes on in further rows."""
    return Picture(lambda: _draw(cells, title), description)


def _draw(cells: Sequence[Cell], title: str) -> bytes:
    rows = math.ceil(len(cells) / _MOST_IN_A_ROW)
    across = math.ceil(len(cells) / rows)
    first_top = _TITLE if title else 0.05

    def draw(axes: Axes) -> None:
        axes.text(_MARGIN, 0.2, title, va="center", fontsize=9, color=NEUTRAL)
        for place, cell in enumerate(cells):
            row, column = divmod(place, across)
            left, top = _MARGIN + (_CELL + _GAP) * column, first_top + _ROW * row + 0.42
            draw_cell(axes, (left, top, _CELL, _HEIGHT), cell.colour, cell.mark, is_framed=cell.stands_out)
            _write_beside(axes, cell, left + _CELL / 2, top)
            if following := cells[place + 1 : place + 2]:
                _link_to(axes, following[0], left + _CELL, top + _HEIGHT / 2)

    width = max(3.6, 2 * _MARGIN + (_CELL + _GAP) * across - (_GAP if rows == 1 else 0))
    return render_png((width, first_top + _ROW * rows), lambda figure: draw(blank_axes(figure)))


def _write_beside(axes: Axes, cell: Cell, centre: float, top: float) -> None:
    style: dict[str, Any] = {"ha": "center", "fontsize": 8.5, "weight": "bold" if cell.stands_out else "normal"}
    for line, text in enumerate(reversed(cell.above)):
        axes.text(centre, top - 0.09 - _LINE * line, shorten(printable(text), _LONGEST_WORD), **style)
    below = textwrap.fill(printable(cell.below), _LONGEST_WORD, max_lines=2, placeholder="…", break_on_hyphens=False)
    axes.text(centre, top + _HEIGHT + 0.07, below, va="top", color="black" if cell.stands_out else NEUTRAL, **style)


def _link_to(axes: Axes, cell: Cell, start: float, height: float) -> None:
    line = "-" if cell.follows_at_once else ":"
    axes.plot([start, start + _GAP], [height, height], line, color=NEUTRAL, linewidth=1, scalex=False, scaley=False)
    if cell.skipped:
        axes.text(start + _GAP / 2, height - 0.06, str(cell.skipped), ha="center", fontsize=7.5, color=NEUTRAL)
