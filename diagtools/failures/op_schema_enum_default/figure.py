from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from diagtools.util.drawing import draw_rows


def draw(axes: Axes, observed: dict[str, Any]) -> None:
    registered, default = observed.get("registered", False), observed["default"]
    python = f"3.10, emulated on {observed['python']}" if observed["emulated_python_3_10"] else observed["python"]
    draw_rows(
        axes,
        [
            ("Python", python, None),
            ("Default written", "none" if default is None else str(default), registered),
            ("torch's parser", "accepts it" if registered else "rejects it", registered),
        ],
    )
