from __future__ import annotations

from matplotlib.figure import Figure

from diagtools.util.drawing import BAD, GOOD, blank_axes, draw_arrow, draw_box, draw_caption

SIZE = (9.6, 3.3)
_MEMBER = "RoutingMethodType.DeepSeekV3"
_ROWS = (
    ("Python 3.10", _MEMBER, _MEMBER, "✗ rejected", BAD),
    ("Python 3.11 and later", _MEMBER, "2", "✓ accepted", GOOD),
    ("vLLM 0.15.0, any Python", f"int({_MEMBER})", "2", "✓ accepted", GOOD),
)


def draw(figure: Figure) -> None:
    axes = blank_axes(figure)
    for x, title in ((0.15, "The op's default"), (4.3, "What str() writes into the schema"), (7.9, "torch's parser")):
        draw_caption(axes, x, 0.25, title, bold=True)
    for row, (when, default, written, verdict, colour) in enumerate(_ROWS):
        y = 1.0 + 0.92 * row
        draw_caption(axes, 0.15, y - 0.34, when)
        first = draw_box(axes, 0.25 + 0.04 * len(default), y, default)
        second = draw_box(axes, 5.55, y, written, colour)
        draw_arrow(axes, first, second, colour)
        draw_arrow(axes, second, draw_box(axes, 8.45, y, verdict, colour, filled=True), colour)
