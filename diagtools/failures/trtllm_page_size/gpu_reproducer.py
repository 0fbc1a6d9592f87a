"""Hand the page that this vLLM chooses to FlashInfer's real TRTLLM decode."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from diagtools.failures.trtllm_page_size.reproducer import choose_page
from diagtools.harness.gpu.paged_cache import TOLERANCE, PagedCache, is_refusal_of_page
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

BATCH, BLOCKS = 8, 4


def run(sandbox: Sandbox, rank: Rank) -> Observation:
    observed = choose_page(sandbox)
    block, page = observed["block_size"], observed["kernel_page_size"]
    sandbox.stand_in("vLLM's forward pass: we call the kernel ourselves, on random keys and values")
    torch.manual_seed(0)
    cache = PagedCache(BATCH, BLOCKS * block, block)
    try:
        error = cache.error_of(cache.trtllm_decode(page)())
    except Exception as refusal:
        if not is_refusal_of_page(refusal):
            raise
        summary = f"FlashInfer's TRTLLM decode refused vLLM's page of {page} tokens"
        if "numTokensPerPage <= 128" in str(refusal):
            return Observation(summary, "reported-error", observed, refusal)
        summary += (
            ". The report's wording is Blackwell's; on Hopper the same call goes to XQA, which words it otherwise"
        )
        return Observation(summary, "related-error", observed, refusal)
    if not error < TOLERANCE:
        raise AssertionError(f"attention over pages of {page} is off by {error:.2g} of the float32 reference")
    summary = (
        f"the kernel took the block of {block} tokens as {block // page} pages of {page}; "
        f"its relative error against float32 attention is {error:.1e}"
    )
    return Observation(summary, None, {**observed, "relative_error": error})
