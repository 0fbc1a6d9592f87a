"""A matplotlib figure that touches no global state and treats every string as plain text.

matplotlib takes long to import, and a terminal shows no figure. So it is imported only as one is drawn.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from diagtools.util.drawing import BAD, GOOD

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:
    Axes = Figure = Any  # for the annotations of the figures' modules


def render_png(size: tuple[float, float], draw: Callable[[Figure], None]) -> bytes:
    """Make a figure of this size in inches, let `draw` fill it, and return it as a PNG."""
    import matplotlib.figure
    import matplotlib.style

    with matplotlib.style.context(["default", {"text.parse_math": False}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = matplotlib.figure.Figure(figsize=size, dpi=110, facecolor="white")
        draw(figure)
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue()


def rectangle(corner: tuple[float, float], width: float, height: float, **style: Any) -> Any:
    """Return a rectangle, to add to a figure or to its axes."""
    from matplotlib.patches import Rectangle

    return Rectangle(corner, width, height, **style)


def draw_cell(
    axes: Axes, box: tuple[float, float, float, float], colour: str, mark: str, *, is_framed: bool = False
) -> None:
    """Draw a coloured box with a mark or a word in it."""
    left, top, width, height = box
    edge, thickness = ("black", 2) if is_framed else ("#999999", 0.5)
    axes.add_patch(rectangle((left, top), width, height, facecolor=colour, edgecolor=edge, linewidth=thickness))
    ink = "white" if colour in (BAD, GOOD) else "black"
    size, weight = (12, "bold") if len(mark) == 1 else (8, "normal")
    axes.text(left + width / 2, top + height / 2, mark, ha="center", va="center", color=ink, size=size, weight=weight)
