"""A matplotlib figure that touches no global state and treats every string as plain text."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from diagtools.util.drawing import BAD, GOOD


def render_png(size: tuple[float, float], draw: Callable[[Figure], None]) -> bytes:
    """Make a figure of this size in inches, let `draw` fill it, and return it as a PNG."""
    with matplotlib.style.context(["default", {"text.parse_math": False}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, dpi=110, facecolor="white")
        draw(figure)
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue()


def draw_cell(
    axes: Axes, box: tuple[float, float, float, float], colour: str, mark: str, *, is_framed: bool = False
) -> None:
    """Draw a coloured box with a mark or a word in it."""
    left, top, width, height = box
    edge, thickness = ("black", 2) if is_framed else ("#999999", 0.5)
    axes.add_patch(Rectangle((left, top), width, height, facecolor=colour, edgecolor=edge, linewidth=thickness))
    ink = "white" if colour in (BAD, GOOD) else "black"
    size, weight = (12, "bold") if len(mark) == 1 else (8, "normal")
    axes.text(left + width / 2, top + height / 2, mark, ha="center", va="center", color=ink, size=size, weight=weight)
