from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from diagtools.facts.hybrid_layout import PAGE_LIMIT
from diagtools.util.drawing import BAD, GOOD, NEUTRAL


def draw(axes: Axes, observed: dict[str, Any]) -> None:
    block, page = observed["block_size"], observed["kernel_page_size"]
    colour = GOOD if page <= PAGE_LIMIT else BAD
    axes.broken_barh([(start, page) for start in range(0, block, page)], (0, 1), color=colour, edgecolor="white")
    count = block // page
    pages = "pages" if count > 1 else "page"
    axes.text(block / 2, 1.12, f"{count} {pages} of {page} tokens", ha="center", color=colour)
    axes.annotate(
        "", (0, -0.3), (PAGE_LIMIT, -0.3), arrowprops={"arrowstyle": "|-|,widthA=.3,widthB=.3", "color": NEUTRAL}
    )
    axes.text(PAGE_LIMIT + 8, -0.3, "the largest page that the kernel takes", va="center", fontsize=9, color=NEUTRAL)
    axes.set(xlim=(0, block), ylim=(-0.7, 1.6), xticks=[0, PAGE_LIMIT, block], yticks=[])
    axes.set_xlabel("tokens in one KV block", fontsize=9, labelpad=-10)
    axes.spines[["left", "right", "top"]].set_visible(False)
