"""A matplotlib figure that touches no global state and treats every string as plain text."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable

import matplotlib.style
from matplotlib.figure import Figure


def render_png(size: tuple[float, float], draw: Callable[[Figure], None]) -> bytes:
    """Make a figure of this size in inches, let `draw` fill it, and return it as a PNG."""
    with matplotlib.style.context(["default", {"text.parse_math": False}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, dpi=110, facecolor="white")
        draw(figure)
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue()
