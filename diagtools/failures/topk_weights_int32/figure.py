from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from diagtools.util.drawing import draw_rows


def draw(axes: Axes, observed: dict[str, Any]) -> None:
    def pair(name: str) -> str:
        return ", ".join(map(str, observed[name][:2]))

    draw_rows(
        axes,
        [
            ("Sent, float32", pair("sent"), None),
            (f"Returned, {observed['dtype']}", pair("returned"), observed["returned"] == observed["sent"]),
            ("after .view(float32)", pair("after_view"), observed["view_restores"]),
            ("after .to(float32)", pair("after_to"), observed["to_restores"]),
        ],
    )
