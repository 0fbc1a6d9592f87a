"""Call vLLM's fused all-reduce op in a process that has not run the fusion pass."""

from __future__ import annotations

from diagtools.harness.allreduce_rank import AllReduceRank
from diagtools.rules import Observation, Sandbox

TOKENS, HIDDEN, MAX_TOKENS = 16, 4096, 256


def run(sandbox: Sandbox) -> Observation:
    rank = AllReduceRank(sandbox, ranks=2, backend="trtllm")
    sandbox.stand_in("the graph from the compile cache: one call of the fused op, with no pass before it")
    try:
        rank.fused_all_reduce(TOKENS, HIDDEN, max_tokens=MAX_TOKENS)
    except AssertionError as error:
        if str(error) != "Flashinfer workspace must be initialized when using flashinfer":
            raise
        summary = "the fused op found no workspace, and did not make one"
        return Observation(summary, "reported-error", {"workspaces_made": len(rank.workspaces)}, error)
    summary = "the fused op made its own workspace, and passed the batch to the kernel"
    return Observation(summary, None, {"workspaces_made": len(rank.workspaces)})
