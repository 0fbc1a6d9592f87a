"""A row for each choice of the engine: what it rejected, and what it took."""

from __future__ import annotations

from collections.abc import Sequence

from diagtools.output.views.render.canvas import Figure, draw_cell, render_png
from diagtools.util.drawing import GOOD, NEUTRAL, blank_axes, wrapped_name
from diagtools.util.text import printable

_MOST_CELLS = 4  # the text under the figure has all
# In inches.
_NAME, _CELL, _GAP, _ROW, _TOP = 0.95, 1.22, 0.06, 0.56, 0.1


def draw_choices(rows: Sequence[tuple[str, list[str], list[str], str]]) -> bytes:
    """Return a PNG. A row has its title, what was taken, what was rejected, and the words for an empty row."""

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)
        for line, (title, taken, rejected, instead) in enumerate(rows):
            top = _TOP + _ROW * line
            axes.text(_NAME - 0.1, top + 0.22, title, ha="right", va="center", fontsize=9.5, weight="bold")
            if not taken:
                axes.text(_NAME, top + 0.22, instead, va="center", fontsize=9, color=NEUTRAL)
                continue
            cells = [(f"✓ {name}", GOOD) for name in taken]
            cells += [(f"✗ {name}", "white") for name in rejected]
            for column, (text, colour) in enumerate(cells[:_MOST_CELLS]):
                left = _NAME + (_CELL + _GAP) * column
                wrapped = wrapped_name(printable(text), 17)
                draw_cell(axes, (left, top, _CELL, 0.44), colour, wrapped)

    return render_png((_NAME + (_CELL + _GAP) * _MOST_CELLS, _TOP + _ROW * len(rows)), draw)
