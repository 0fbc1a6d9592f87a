"""A bisect as a strip: a cell for each commit that was run, and between them the number that were not."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from diagtools.output.views.render.canvas import draw_cell, render_png
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.search.commit_results import Search
from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes
from diagtools.util.text import printable, shorten

_LOOKS = {"fails": (BAD, "✗"), "works": (GOOD, "✓"), "invalid": ("white", "-"), "unclear": ("#BBBBBB", "?")}
# In inches.
_MARGIN, _CELL, _GAP, _STRIP, _TOP = 0.2, 0.8, 0.36, 1.3, 0.4
_MOST_IN_A_STRIP = 8

_ANSWER_LOOKS = {**_LOOKS, "fails": ("#f0e4c3", "A"), "works": ("#d9d2ec", "B")}  # neither is called right


def draw_commits(replay: Replay, search: Search, words: Mapping[int, str], culprit: int | None) -> bytes:
    """Return a PNG of the commits of a search, oldest first. `words` are by run, and the `culprit` is a run."""
    steps = sorted(search.steps, key=lambda step: step.position)
    strips = math.ceil(len(steps) / _MOST_IN_A_STRIP)
    across = math.ceil(len(steps) / strips)
    title = f"{len(steps)} of {search.commits:,} commits were run, oldest first"

    looks = _ANSWER_LOOKS if search.follows_an_answer else _LOOKS

    def draw(figure: Figure) -> None:
        axes = blank_axes(figure)
        axes.text(_MARGIN, 0.2, title, va="center", fontsize=9, color=NEUTRAL)
        for place, step in enumerate(steps):
            left, top = _MARGIN + (_CELL + _GAP) * (place % across), _TOP + _STRIP * (place // across)
            centre = left + _CELL / 2
            is_culprit = step.run == culprit
            style: dict[str, Any] = {"ha": "center", "fontsize": 8, "weight": "bold" if is_culprit else "normal"}
            axes.text(centre, top + 0.14, shorten(printable(replay.runs[step.run].name), 10), **style)
            axes.text(centre, top + 0.3, f"#{step.number}" if step.number else "", color=NEUTRAL, **style)
            draw_cell(axes, (left, top + 0.4, _CELL, 0.42), *looks[step.sign])
            if is_culprit:
                axes.add_patch(Rectangle((left, top + 0.4), _CELL, 0.42, fill=False, edgecolor="black", linewidth=2))
            axes.text(centre, top + 0.9, words[step.run], va="top", color="black" if is_culprit else NEUTRAL, **style)
            if following := steps[place + 1 : place + 2]:
                between, right = following[0].position - step.position - 1, left + _CELL
                line = ":" if between else "-"
                axes.plot(
                    [right, right + _GAP],
                    [top + 0.61] * 2,
                    line,
                    color=NEUTRAL,
                    linewidth=1,
                    scalex=False,
                    scaley=False,
                )
                axes.text(right + _GAP / 2, top + 0.55, f"{between or ''}", ha="center", fontsize=7.5, color=NEUTRAL)

    return render_png((max(3.6, _MARGIN + (_CELL + _GAP) * across + 0.05), _TOP + _STRIP * strips - 0.1), draw)
