"""Let vLLM size its all-reduce workspace, then send it a full batch of a draft that is wider than the target."""

from __future__ import annotations

from diagtools.harness.allreduce_rank import MNNVL_TOO_SMALL, AllReduceRank
from diagtools.rules import Observation, Sandbox

TARGET_HIDDEN, DRAFT_HIDDEN, MAX_BATCH = 2048, 2560, 8192


def run(sandbox: Sandbox, *, backend: str = "trtllm") -> Observation:
    rank = AllReduceRank(sandbox, ranks=2, backend=backend)
    tokens = rank.build_fusion_pass(hidden=TARGET_HIDDEN, draft_hidden=DRAFT_HIDDEN, max_batch=MAX_BATCH)
    observed = {"backend": backend, "tokens": tokens, "target_hidden": TARGET_HIDDEN, "draft_hidden": DRAFT_HIDDEN}
    refusal = f"token_num ({tokens}) * hidden_dim ({DRAFT_HIDDEN}) exceeds workspace"
    if backend == "mnnvl":
        refusal = MNNVL_TOO_SMALL
    rank.fused_all_reduce(tokens, TARGET_HIDDEN, max_tokens=tokens)
    try:
        rank.fused_all_reduce(tokens, DRAFT_HIDDEN, max_tokens=tokens)
    except ValueError as error:
        if refusal not in str(error):
            raise
        summary = f"the target's {tokens} tokens fitted the workspace, and FlashInfer refused the draft's"
        return Observation(summary, "reported-error", observed, error)
    return Observation(f"{tokens} tokens of the target and of the draft both reached the kernel", None, observed)
