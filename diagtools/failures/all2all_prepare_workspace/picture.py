from __future__ import annotations

from matplotlib.figure import Figure

from diagtools.util.drawing import BAD, GOOD, blank_axes, draw_arrow, draw_box, draw_caption

SIZE = (9.6, 2.5)


def draw(figure: Figure) -> None:
    axes = blank_axes(figure)
    draw_caption(axes, 0.15, 0.25, "The dispatch function asks for", bold=True)
    draw_caption(axes, 6.35, 0.25, "The manager has", bold=True)
    axes.plot([6.2, 6.2], [0.5, 2.35], color="#DDDDDD")
    draw_box(axes, 7.75, 1.2, "workspace_tensor")
    stored = draw_box(axes, 7.75, 1.9, "prepare_workspace_tensor")
    asked = draw_box(axes, 1.65, 0.95, "0.11.0: prepare_workspace", BAD)
    draw_arrow(axes, asked, draw_box(axes, 5.05, 0.95, "✗ AttributeError", BAD, filled=True), BAD)
    draw_arrow(axes, draw_box(axes, 1.93, 1.9, "0.11.1: prepare_workspace_tensor", GOOD), stored, GOOD, "✓ found")
