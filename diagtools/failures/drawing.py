"""Shared by the `figure.py` files, each of which draws what one run observed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's vermilion and blue, which colour-blind readers can tell apart.
BAD, GOOD, NEUTRAL = "#D55E00", "#0072B2", "#555555"


def draw_rows(axes: Axes, rows: Sequence[tuple[str, str, bool | None]]) -> None:
    """Each row is a label, a value, and whether the value is right (None where it is neither)."""
    axes.set_axis_off()
    for position, (label, value, right) in enumerate(rows):
        y = 1 - (position + 0.5) / len(rows)
        colour = {True: GOOD, False: BAD, None: NEUTRAL}[right]
        mark = {True: "✓ ", False: "✗ ", None: ""}[right]
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": colour}
        axes.text(0, y, label, va="center", fontsize=9.5, color=NEUTRAL)
        axes.text(0.37, y, mark + value, va="center", fontsize=9.5, family="monospace", color=colour, bbox=box)
