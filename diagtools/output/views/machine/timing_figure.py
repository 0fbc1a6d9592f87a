"""A timing's medians and spread over its sizes. Variants differ in marker and dash as well as colour."""

from __future__ import annotations

from typing import Any

from diagtools.output.views.render.canvas import Axes, Figure, render_png
from diagtools.tasks.bench.timing import Row, Timing
from diagtools.util.drawing import BAD, GOOD, NEUTRAL
from diagtools.util.text import printable

_STYLES: tuple[dict[str, Any], ...] = (
    {"color": BAD, "marker": "s"},
    {"color": GOOD, "marker": "o"},
    {"color": "#56B4E9", "marker": "x", "linestyle": ":"},
    {"color": "#009E73", "marker": "^"},
    {"color": "#222222", "marker": "+", "linestyle": ":"},
    {"color": "#CC79A7", "marker": "D"},
)
_SUSPECTS = ("native, page 544", ".to", "trtllm")  # these get the colour of a fault
_AXES = {"length": "sequence length (tokens)", "tokens": "tokens", "kib": "message size (KiB)"}


def draw_timing(timing: Timing, caption: str) -> bytes:
    """Return a PNG of a timing, with a column for each batch size, under the sentence `caption`."""
    rows = [row for row in timing.rows if row.median_us and row.case]
    variants = list(dict.fromkeys(row.variant for row in rows))
    ordered = sorted(variants, key=lambda variant: variant not in _SUSPECTS)
    styles = {variant: _STYLES[position % len(_STYLES)] for position, variant in enumerate(ordered)}
    batches = list(dict.fromkeys(row.case.get("batch") for row in rows))
    levels = 2 if any(row.gb_per_s for row in rows) else 1

    def draw(figure: Figure) -> None:
        figure.set_layout_engine("constrained")
        grid = figure.subplots(levels, len(batches), squeeze=False, sharex=True, sharey="row")
        for column, batch in enumerate(batches):
            own = [row for row in rows if row.case.get("batch") == batch]
            for variant in variants:
                _plot(grid[:, column], [row for row in own if row.variant == variant], variant, styles[variant])
            _style_axes(grid[:, column], own, timing, batch)
        grid[0, 0].set_ylabel("median time (µs), log scale")
        if levels == 2:
            grid[1, 0].set_ylabel("KV bandwidth (GB/s)")
        figure.legend(
            *grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False, fontsize=9
        )
        figure.suptitle(printable(caption), fontsize=9, color=NEUTRAL, wrap=True)

    return render_png((9.6 if len(batches) > 1 else 7, 1.2 + 2.3 * levels), draw)


def _size(row: Row) -> int:
    return list(row.case.values())[-1]


def _plot(column: Any, rows: list[Row], variant: str, style: dict[str, Any]) -> None:
    sizes = list(map(_size, rows))
    column[0].plot(sizes, [row.median_us for row in rows], label=printable(variant), markersize=5, **style)
    low, high = ([getattr(row, name) for row in rows] for name in ("p10_us", "p90_us"))
    column[0].fill_between(sizes, low, high, color=style["color"], alpha=0.2, linewidth=0)
    if len(column) > 1:
        column[1].plot(sizes, [row.gb_per_s for row in rows], markersize=5, **style)


def _style_axes(column: Any, rows: list[Row], timing: Timing, batch: int | None) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

    top: Axes = column[0]
    top.set(xscale="log", yscale="log", title=f"batch {batch}" if batch else "")
    top.margins(x=0.12)
    # Formulas are off, so the default labels of a log scale would show as their source.
    top.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    top.yaxis.set_major_formatter("{x:g}")
    top.yaxis.set_minor_formatter(NullFormatter())
    sizes = sorted(set(map(_size, rows)))
    column[-1].set_xticks(sizes, [f"{size:,}" for size in sizes])
    column[-1].xaxis.set_minor_locator(NullLocator())
    column[-1].set_xlabel(_AXES.get(list(rows[0].case)[-1], "size"))
    for axes in column:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#E4E4E4")
    for key, label in (("peak_gb_per_s", "the card's peak"), ("copy_gb_per_s", "a plain copy")):
        if len(column) > 1 and key in timing.card:
            column[1].axhline(timing.card[key], color=NEUTRAL, linewidth=0.9, linestyle="--")
            column[1].text(sizes[0], timing.card[key], label, va="bottom", fontsize=8, color=NEUTRAL)
            column[1].set_ylim(0, 1.12 * max(timing.card.values()))
