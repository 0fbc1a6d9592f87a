from __future__ import annotations

from matplotlib.figure import Figure

from diagtools.util.drawing import BAD, GOOD, blank_axes, draw_arrow, draw_box, draw_caption

SIZE = (9.6, 3.6)


def draw(figure: Figure) -> None:
    axes = blank_axes(figure)
    axes.plot([4.8, 4.8], [0.15, 3.45], color="#DDDDDD")
    draw_caption(axes, 0.15, 0.25, "With an NVSwitch", bold=True)
    kernel = draw_box(axes, 2.4, 0.8, "the kernel writes once, to mc_ptr")
    switch = draw_box(axes, 2.4, 1.7, "✓ the switch's multicast address", GOOD, filled=True)
    draw_arrow(axes, kernel, switch, GOOD)
    for gpu in range(4):
        draw_arrow(axes, switch, draw_box(axes, 0.75 + 1.1 * gpu, 2.7, f"GPU {gpu}"), GOOD)
    draw_caption(axes, 0.15, 3.3, "The switch copies the write to every GPU.")

    draw_caption(axes, 4.95, 0.25, "With bridges, or PCIe alone", bold=True)
    kernel = draw_box(axes, 7.2, 0.8, "the kernel writes once, to mc_ptr")
    draw_arrow(axes, kernel, draw_box(axes, 7.2, 1.7, "✗ address 0: illegal memory access", BAD, filled=True), BAD)
    for gpu in range(4):
        draw_box(axes, 5.55 + 1.1 * gpu, 2.7, f"GPU {gpu}")
    for left in (5.55, 7.75):
        axes.plot([left, left + 1.1], [2.7, 2.7], color=GOOD, linewidth=4, zorder=1)
    draw_caption(axes, 4.95, 3.3, "Nothing can multicast, so the pointer is 0. Nobody checks it.")
