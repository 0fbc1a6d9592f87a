"""Let vLLM size its decode graphs for a small Mamba cache."""

from __future__ import annotations

from diagtools.harness.mamba_graphs import BLOCKS, GraphSizer, is_refusal
from diagtools.rules import NotApplicableError, Observation, Sandbox


def run(sandbox: Sandbox, *, max_num_seqs: int) -> Observation:
    if sandbox.find("exceeds available Mamba cache", "vllm/config/") is None:
        raise NotApplicableError("this build does not compare `max_num_seqs` with the Mamba cache")
    observed = {"max_num_seqs": max_num_seqs, "blocks": BLOCKS}
    try:
        batch = GraphSizer(sandbox).largest_decode_batch(max_num_seqs)
    except ValueError as error:
        if not is_refusal(error):
            raise
        summary = f"vLLM refused {max_num_seqs} sequences for {BLOCKS} Mamba cache blocks"
        return Observation(summary, "reported-error", observed, error)
    summary = f"vLLM accepted {max_num_seqs} sequences for {BLOCKS} blocks, and kept decode graphs of up to {batch}"
    return Observation(summary, None, {**observed, "batch": batch})
