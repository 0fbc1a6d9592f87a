"""Shared by each `figure.py`, which draws what a run observed, and each `picture.py`, which draws the cause."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's vermilion and blue, which colour-blind readers can tell apart.
BAD, GOOD, NEUTRAL = "#D55E00", "#0072B2", "#555555"


def draw_rows(axes: Axes, rows: Sequence[tuple[str, str, bool | None]]) -> None:
    """Draw rows of a label, a value, and whether the value is right (None where it is neither)."""
    axes.set_axis_off()
    for position, (label, value, right) in enumerate(rows):
        y = 1 - (position + 0.5) / len(rows)
        colour = {True: GOOD, False: BAD, None: NEUTRAL}[right]
        mark = {True: "✓ ", False: "✗ ", None: ""}[right]
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": colour}
        axes.text(0, y, label, va="center", fontsize=9.5, color=NEUTRAL)
        axes.text(0.37, y, mark + value, va="center", fontsize=9.5, family="monospace", color=colour, bbox=box)


def wrapped_name(name: str, width: int) -> str:
    """Return a name on at most two lines. It is broken after an underscore where that can be.

    >>> wrapped_name("allgather_reducescatter", 16).splitlines()
    ['allgather_', 'reducescatter']
    """
    # textwrap breaks only at white space. A name has no tab, so one can mark these places.
    lines = textwrap.wrap(
        name.replace("_", "_\t"),
        width + name.count("_"),
        max_lines=2,
        placeholder="…",
        expand_tabs=False,
        replace_whitespace=False,
    )
    return "\n".join(lines).replace("\t", "")


def blank_axes(figure: Figure) -> Axes:
    """Return axes that cover the whole figure, measured in inches from its top left corner."""
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, figure.get_figwidth()), ylim=(figure.get_figheight(), 0))
    axes.set_axis_off()
    return axes


def draw_box(axes: Axes, x: float, y: float, text: str, colour: str = NEUTRAL, *, filled: bool = False) -> Any:
    """Draw text in a rounded box, and return it for `draw_arrow`."""
    frame = {"boxstyle": "round,pad=0.45", "facecolor": colour if filled else "white", "edgecolor": colour}
    ink = "white" if filled else colour
    return axes.text(
        x, y, text, ha="center", va="center", family="monospace", fontsize=9.5, color=ink, bbox=frame, zorder=3
    )


def draw_arrow(axes: Axes, source: Any, target: Any, colour: str = NEUTRAL, label: str = "") -> None:
    """Draw an arrow between two boxes."""
    ends = {"patchA": source.get_bbox_patch(), "patchB": target.get_bbox_patch()}
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.5, **ends}
    axes.annotate("", target.get_position(), source.get_position(), arrowprops=style, zorder=4)
    x, y = ((a + b) / 2 for a, b in zip(source.get_position(), target.get_position(), strict=True))
    axes.text(x, y - 0.08, label, ha="center", va="bottom", fontsize=9, color=colour)


def draw_caption(axes: Axes, x: float, y: float, text: str, *, bold: bool = False) -> None:
    """Draw a line of plain or bold text that starts at a point."""
    look = {"weight": "bold", "fontsize": 10.5} if bold else {"color": NEUTRAL, "fontsize": 9}
    axes.text(x, y, text, va="center", **look)  # type: ignore[arg-type]
