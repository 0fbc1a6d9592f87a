"""The groups of a backlog, as bars."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from diagtools.output.views.render.canvas import Figure, render_png
from diagtools.tasks.backlog.backlog import Row
from diagtools.util.drawing import BAD, GOOD
from diagtools.util.text import printable, shorten

_KINDS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("known; an upgrade closes it", {"color": GOOD}),
    ("known", {"facecolor": "#CFE3F1", "edgecolor": GOOD, "hatch": "///"}),
    ("unknown error, the same crash", {"color": BAD}),
)


def draw_groups(groups: Sequence[Sequence[Row]]) -> bytes:
    """Return a PNG with one bar for each group of reports."""

    def draw(figure: Figure) -> None:
        figure.set_layout_engine("constrained")
        axes = figure.subplots()
        places = range(len(groups))
        ends = [0] * len(groups)
        for kind, (label, look) in enumerate(_KINDS):
            sizes = [sum(_kind(row) == kind for row in rows) for rows in groups]
            if any(sizes):
                drawn = [place for place in places if sizes[place]]
                axes.barh(drawn, [sizes[p] for p in drawn], 0.7, [ends[p] for p in drawn], label=label, **look)
                ends = [end + size for end, size in zip(ends, sizes, strict=True)]
        for place, end in enumerate(ends):
            axes.annotate(f"{end:,}", (end, place), (4, 0), textcoords="offset points", va="center", fontsize=9)
        axes.set_yticks(places, [f"{place + 1}. {_label(rows[0])}" for place, rows in enumerate(groups)], fontsize=9)
        axes.set(xlabel="Reports", xlim=(0, 1.1 * max(ends)), ylim=(len(groups) - 0.4, -0.6))
        axes.locator_params(axis="x", integer=True, nbins=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
        figure.legend(loc="outside upper right", ncols=3, frameon=False, fontsize=9)

    return render_png((9.6, 1.2 + 0.28 * len(groups)), draw)


def _kind(row: Row) -> int:
    """Return the position in `_KINDS` of the kind that this report is."""
    if row.basis != "known-failure":
        return 2
    return 0 if row.closed_by else 1


def _label(row: Row) -> str:
    name = row.failure_id if row.basis == "known-failure" else row.title
    return shorten(printable(name or ""), 62)
