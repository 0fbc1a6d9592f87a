"""Decode attention over one KV cache, seen as whole blocks and as smaller pages."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from diagtools.harness.gpu.paged_cache import TOLERANCE, PagedCache, is_refusal_of_page
from diagtools.harness.timings import clock

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

BLOCK, PAGES = 544, (544, 64, 32, 16)
BATCHES, LENGTHS = (1, 8, 64), (1088, 4352, 17408)
_FLUSH_BYTES, _COPY_BYTES = 512 << 20, 1 << 30


def measure(rank: Rank) -> dict[str, Any]:
    """Time each kernel and page size over the batches and lengths, and return the rows."""
    torch.manual_seed(0)
    card = _card()
    # Reading this evicts the KV cache from L2, as the other layers of a model would.
    flush = torch.randn(_FLUSH_BYTES // 4, device="cuda").sum
    rows = []
    for batch in BATCHES:
        for length in LENGTHS:
            rank.tell(f"timing batch {batch}, length {length}")
            cache = PagedCache(batch, length, BLOCK)
            for kernel, plan in (("native", cache.native_decode), ("TRTLLM", cache.trtllm_decode)):
                for page in PAGES:
                    case = {"batch": batch, "length": length}
                    rows.append({"variant": f"{kernel}, page {page}", "case": case, **_row(cache, plan, page, flush)})
    return {"rows": rows, "card": card}


def _row(cache: PagedCache, plan: Callable[[int], Any], page: int, flush: Callable[[], Any]) -> dict[str, Any]:
    if BLOCK % page:
        return {"reason": f"{page} does not divide the block of {BLOCK}"}
    try:
        decode = plan(page)
        error = cache.error_of(decode())
    except Exception as refusal:
        if not is_refusal_of_page(refusal):
            raise
        return {"reason": "the kernel refuses this page"}
    if not error < TOLERANCE:
        return {"reason": "its output is wrong", "wrong": True}
    times = clock.spread(clock.on_gpu(clock.as_graph(decode), before=flush))
    return {**times, "error": round(error, 5), "gb_per_s": round(cache.bytes_read / times["median_us"] / 1000, 1)}


def _card() -> dict[str, float]:
    """Its bandwidth as a copy achieves it, and as its memory's clock and bus allow."""
    source = torch.randn(_COPY_BYTES // 4, device="cuda")
    target = torch.empty_like(source)
    microseconds = clock.spread(clock.on_gpu(lambda: target.copy_(source)))["median_us"]
    card = {"copy_gb_per_s": round(2 * _COPY_BYTES / microseconds / 1000)}
    properties = torch.cuda.get_device_properties()
    if kilohertz := getattr(properties, "memory_clock_rate", None):
        card["peak_gb_per_s"] = round(2 * kilohertz * properties.memory_bus_width / 8 / 1e6)
    return card
