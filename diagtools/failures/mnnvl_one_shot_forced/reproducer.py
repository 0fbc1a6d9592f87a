"""Send the largest batch that vLLM fuses through the MNNVL workspace that it made for that batch."""

from __future__ import annotations

from diagtools.harness.allreduce_rank import MNNVL_TOO_SMALL, AllReduceRank
from diagtools.rules import Observation, Sandbox

RANKS, HIDDEN, MAX_BATCH = 8, 6144, 8192


def run(sandbox: Sandbox) -> Observation:
    rank = AllReduceRank(sandbox, ranks=RANKS, backend="mnnvl")
    tokens = rank.build_fusion_pass(hidden=HIDDEN, max_batch=MAX_BATCH)
    observed = {"tokens": tokens, "hidden": HIDDEN, "buffer_bytes": rank.workspaces[0].buffer_size_bytes}
    try:
        rank.fused_all_reduce(tokens, HIDDEN, max_tokens=tokens)
    except ValueError as error:
        one_shot_bytes = RANKS * tokens * HIDDEN * 2
        if not str(error).startswith(MNNVL_TOO_SMALL) or f"Required: {one_shot_bytes} bytes" not in str(error):
            raise
        summary = f"FlashInfer refused {tokens} tokens in one shot, on a workspace that was made for as many"
        return Observation(summary, "reported-error", observed, error)
    return Observation(f"{tokens} tokens, the most that vLLM fuses, reached the kernel", None, observed)
