"""Where the time of a simulated start-up went."""

from __future__ import annotations

from collections.abc import Mapping

from diagtools.output.views.render.canvas import Figure, render_png
from diagtools.util.drawing import GOOD, NEUTRAL
from diagtools.util.text import printable, shorten


def draw_times(seconds: Mapping[str, float]) -> bytes:
    """Return a PNG with a bar for each stage, which starts where the one before it ends."""

    def draw(figure: Figure) -> None:
        axes, start = figure.add_axes((0.25, 0.42 / height, 0.72, 1 - 0.5 / height)), 0.0
        for row, taken in enumerate(seconds.values()):
            axes.barh(row, taken, left=start, height=0.65, color=GOOD)
            start += taken
            axes.text(start, row, f" {taken:.1f} s", va="center", fontsize=8, color=NEUTRAL)
        axes.set_yticks(range(len(seconds)), [shorten(printable(name), 20) for name in seconds])
        axes.set(xlim=(0, max(start, 0.1) * 1.12), ylim=(len(seconds) - 0.5, -0.5))
        axes.set_xlabel("seconds, in simulation", fontsize=8, labelpad=1)
        axes.tick_params(labelsize=8.5, left=False)
        axes.spines[["top", "right", "left"]].set_visible(False)

    height = 0.6 + 0.22 * len(seconds)
    return render_png((5.6, height), draw)
