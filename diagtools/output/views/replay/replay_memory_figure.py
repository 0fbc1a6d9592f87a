"""A bar of weights and KV cache for each group of ranks, against a line for the card."""

from __future__ import annotations

import math
from typing import Any

from diagtools.output.views.render.canvas import Axes, Figure, render_png
from diagtools.output.views.replay import replay_words
from diagtools.output.views.replay.replay_words import RankGroup
from diagtools.tasks.replay.replay import Replay, Run
from diagtools.util.drawing import BAD, GOOD, NEUTRAL
from diagtools.util.text import printable, shorten

_KV_CACHE = "#CFE5F3"
_WIDTH, _ROW, _ABOVE, _BELOW = 9.6, 0.32, 0.6, 0.5  # inches
_MOST_LABELLED = 16  # more bars than this get thinner, and only some are named


def draw_memory(replay: Replay, run: Run) -> bytes:
    """Return a PNG of the memory on each rank of a run, and of each compared release whose weights differ."""
    bars = _bars(replay, run)
    card = replay.machine.memory_gib if replay.machine else None
    height = _ABOVE + _BELOW + _ROW * min(len(bars), _MOST_LABELLED)
    step = math.ceil(len(bars) / _MOST_LABELLED)
    longest = max(card or 0, 0.1, *(group.weights + max(group.kv_cache or 0, 0) for _, group in bars))

    def draw(figure: Figure) -> None:
        left = (0.3 + 0.075 * max(len(name) for name, _ in bars)) / _WIDTH
        axes = figure.add_axes((left, _BELOW / height, 0.98 - left, 1 - (_ABOVE + _BELOW) / height))
        for row, (_, group) in enumerate(bars):
            _bar(axes, row, group, card, longest if step == 1 else None)
        axes.set(xlim=(0, longest * 1.08), ylim=(len(bars) - 0.5, -0.5))
        axes.set_yticks(range(0, len(bars), step), [name for name, _ in bars[::step]])
        axes.set_xlabel("GiB", fontsize=9, labelpad=1)
        axes.tick_params(labelsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        if card:
            axes.axvline(card, color="black", linestyle="--", linewidth=1.2)
            side = "right" if card > longest / 2 else "left"
            above = {"xytext": (0, 4), "textcoords": "offset points", "ha": side, "fontsize": 9, "weight": "bold"}
            axes.annotate(f"the card: {card:.1f} GiB", (card, -0.5), **above)  # type: ignore[arg-type]
        figure.legend(handles=_legend(bars, card), loc="upper left", ncols=3, frameon=False, fontsize=9)

    return render_png((_WIDTH, height), draw)


def _bars(replay: Replay, main: Run) -> list[tuple[str, RankGroup]]:
    def rounded(amounts: tuple[float, ...]) -> list[float]:
        return [round(amount, 1) for amount in amounts]

    others = [run for run in replay_words.compared_runs(replay) if run.weights_gib]
    runs = [main, *(run for run in others if rounded(run.weights_gib) != rounded(main.weights_gib))]
    bars = []
    for run in runs:
        prefix = f"{shorten(printable(run.name), 14)}, " if runs != [replay.runs[0]] else ""
        bars += [(prefix + group.ranks, group) for group in replay_words.rank_groups(run)]
    return bars


def _is_over(group: RankGroup, card: float | None) -> bool:
    return card is not None and group.weights >= card


def _bar(axes: Axes, row: int, group: RankGroup, card: float | None, longest: float | None) -> None:
    """Draw one bar. With the `longest` bar's length, which says what has room inside, write its amounts too."""
    kv_cache = max(group.kv_cache or 0, 0)
    axes.barh(row, group.weights, height=0.72, color=BAD if _is_over(group, card) else GOOD)
    axes.barh(row, kv_cache, left=group.weights, height=0.72, color=_KV_CACHE)
    if longest is None:
        return
    margin = longest * 0.008
    has_room = group.weights > longest * 0.06
    at, ink = (margin, "white") if has_room else (group.weights + margin, GOOD)
    axes.text(at, row, f"{group.weights:.1f}", va="center", fontsize=9, color=ink, weight="bold")
    if kv_cache > longest * 0.12:
        end = group.weights + kv_cache - margin
        amount = f"≤ {kv_cache:.1f}" if group.is_upper_bound else f"{kv_cache:.1f}"
        axes.text(end, row, amount, ha="right", va="center", fontsize=9, color=NEUTRAL)


def _legend(bars: list[tuple[str, RankGroup]], card: float | None) -> list[Any]:
    from matplotlib.patches import Patch

    groups = [group for _, group in bars]
    patches = []
    if not all(_is_over(group, card) for group in groups):
        patches.append(Patch(color=GOOD, label="weights"))
    if any(_is_over(group, card) for group in groups):
        patches.append(Patch(color=BAD, label="weights that do not fit"))
    if cached := [group for group in groups if (group.kv_cache or 0) > 0]:
        bound = ", at most: activations were not measured" if cached[0].is_upper_bound else ""
        patches.append(Patch(color=_KV_CACHE, label=f"KV cache{bound}"))
    return patches
