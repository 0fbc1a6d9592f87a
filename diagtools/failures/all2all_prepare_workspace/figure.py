from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from diagtools.util.drawing import draw_rows


def draw(axes: Axes, observed: dict[str, Any]) -> None:
    stored, read = observed["manager_has"], observed["dispatch_reads"]
    draw_rows(
        axes,
        [
            ("The manager stores", stored or "no such attribute", None),
            ("The dispatch reads", read or "no such attribute", read == stored),
        ],
    )
