from __future__ import annotations

from matplotlib.figure import Figure

from diagtools.facts.hybrid_layout import PAGE_LIMIT, kernel_page, layout
from diagtools.facts.model_shapes import QWEN3_NEXT
from diagtools.util.drawing import BAD, GOOD, NEUTRAL, blank_axes, draw_caption

SIZE = (9.6, 3.7)
_LEFT, _LENGTH = 0.15, 9.3


def draw(figure: Figure) -> None:
    axes = blank_axes(figure)
    sizes = layout(QWEN3_NEXT, tensor_parallel=1, kv_bytes=2)
    block, page, state = sizes.block, kernel_page(sizes.block) or 1, sizes.state_bytes // sizes.token_bytes
    scale = _LENGTH / block
    rows = (
        (
            f"One linear-attention state is as large as {state} tokens of KV",
            state,
            state,
            NEUTRAL,
            f"{sizes.state_bytes:,} bytes",
        ),
        (
            f"vLLM 0.11.0 rounds that up to a block of {block}, and the kernel gets it whole",
            block,
            block,
            BAD,
            f"✗ one page of {block} tokens",
        ),
        (
            f"vLLM 0.11.1 keeps the block, and shows it to the kernel as {block // page} pages",
            block,
            page,
            GOOD,
            str(page),
        ),
    )
    for row, (caption, length, piece, colour, label) in enumerate(rows):
        top = 0.45 + 0.98 * row
        draw_caption(axes, _LEFT, top - 0.2, caption, bold=True)
        starts = [_LEFT + start * scale for start in range(0, length, piece)]
        axes.broken_barh([(start, piece * scale) for start in starts], (top, 0.45), color=colour, edgecolor="white")
        for start in starts:
            axes.text(start + piece * scale / 2, top + 0.23, label, ha="center", va="center", color="white")
    limit = _LEFT + PAGE_LIMIT * scale
    axes.plot([_LEFT, _LEFT, limit, limit], [3.05, 3.2, 3.2, 3.05], color="#222222", linewidth=1.2)
    draw_caption(axes, _LEFT, 3.4, f"The largest page that the TRTLLM kernel takes: {PAGE_LIMIT} tokens")
