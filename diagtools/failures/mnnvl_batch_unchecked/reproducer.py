"""Offer vLLM's FlashInfer communicator a wide batch, after a narrow one has decided the workspace's size."""

from __future__ import annotations

from diagtools.harness.allreduce_rank import MNNVL_TOO_SMALL, AllReduceRank
from diagtools.rules import Observation, Sandbox

WIDE, NARROW = 7168, 256
PROFILED_TOKENS, FEW_TOKENS, TOKENS = 8192, 2, 56


def run(sandbox: Sandbox) -> Observation:
    rank = AllReduceRank(sandbox, ranks=8, backend="mnnvl")
    rank.unfused_all_reduce(PROFILED_TOKENS, WIDE)  # even if it is declined, it can set the limit on tokens
    # A communicator that declined everything would pass for the fix.
    if not (rank.unfused_all_reduce(FEW_TOKENS, NARROW) and rank.unfused_all_reduce(FEW_TOKENS, WIDE)):
        raise AssertionError("the communicator declined a small batch")
    observed = {"tokens": TOKENS, "hidden": WIDE, "buffer_bytes": rank.workspaces[0].buffer_size_bytes}
    try:
        accepted = rank.unfused_all_reduce(TOKENS, WIDE)
    except ValueError as error:
        if not str(error).startswith(MNNVL_TOO_SMALL):
            raise
        summary = f"vLLM admitted {TOKENS} tokens, and FlashInfer refused them"
        return Observation(summary, "reported-error", observed, error)
    outcome = "reached the kernel too" if accepted else "were left to another all-reduce"
    summary = f"small batches reached the kernel, and {TOKENS} tokens {outcome}"
    return Observation(summary, None, {**observed, "accepted": accepted})
