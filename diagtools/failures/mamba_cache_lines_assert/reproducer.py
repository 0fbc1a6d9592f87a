"""Let vLLM size its decode graphs for a small Mamba cache, and run the largest batch through its convolution."""

from __future__ import annotations

import traceback
from typing import Any
from unittest.mock import MagicMock

import torch

from diagtools.harness.mamba_graphs import BLOCKS, GraphSizer, is_refusal
from diagtools.rules import NotApplicableError, Observation, Sandbox

MAX_NUM_SEQS, CHANNELS, WIDTH = 256, 64, 4
CONVOLUTION = "vllm.model_executor.layers.mamba.ops.causal_conv1d"


def run(sandbox: Sandbox) -> Observation:
    batch, chosen = choose_batch(sandbox)
    sandbox.stand_in("the Triton kernel, which only notes its launch")
    convolution = sandbox.load(CONVOLUTION)
    kernel = convolution._causal_conv1d_update_kernel = MagicMock()
    tokens, states, weights = decode_inputs(batch, "cpu")
    try:
        update(convolution, tokens, states, weights)
    except AssertionError as error:
        return too_few_lines(error, batch)
    (launch,) = kernel.__getitem__.return_value.call_args_list
    if not any(argument is states for argument in launch.args):
        raise AssertionError("the kernel was not launched on the cache")
    return Observation(f"{chosen}, and that batch reached the kernel", None, {"batch": batch, "blocks": BLOCKS})


def choose_batch(sandbox: Sandbox) -> tuple[int, str]:
    """Return the largest decode batch that this vLLM captures, and words for how it came to that size."""
    if sandbox.find("validate_data=True", "vllm/model_executor/") is None:
        raise NotApplicableError("no model of this build asks the convolution to check its cache")
    graphs = GraphSizer(sandbox)
    try:
        batch = graphs.largest_decode_batch(MAX_NUM_SEQS)
    except ValueError as error:
        if not is_refusal(error):
            raise
        batch = graphs.largest_decode_batch(BLOCKS)
        return batch, f"vLLM asked for `max_num_seqs` of at most {BLOCKS}; with that its largest decode is {batch}"
    return batch, f"for {BLOCKS} Mamba cache blocks vLLM's largest decode graph has {batch} sequences"


def decode_inputs(batch: int, device: str) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return a token for each sequence, the cache of convolution states as vLLM lays it out, and the weights."""
    torch.manual_seed(0)
    states = torch.randn(BLOCKS, WIDTH - 1, CHANNELS, device=device).transpose(1, 2)
    return torch.randn(batch, CHANNELS, device=device), states, torch.randn(CHANNELS, WIDTH, device=device)


def cache_lines(batch: int, device: torch.device) -> torch.Tensor:
    """Return each sequence's line of the cache. Every one is valid, and none is vLLM's null block, 0."""
    return 1 + torch.arange(batch, dtype=torch.int32, device=device) % (BLOCKS - 1)


def update(convolution: Any, tokens: torch.Tensor, states: torch.Tensor, weights: torch.Tensor) -> Any:
    """Call the convolution with its checks on, as the linear attention of Qwen3-Next does."""
    lines = cache_lines(len(tokens), tokens.device)
    return convolution.causal_conv1d_update(tokens, states, weights, conv_state_indices=lines, validate_data=True)


def too_few_lines(error: AssertionError, batch: int) -> Observation:
    """Describe the reported assertion. It has no message, so any other is told apart by its line, and raised."""
    if traceback.extract_tb(error.__traceback__)[-1].line != "assert num_cache_lines >= batch":
        raise error
    summary = f"vLLM kept a decode graph of {batch} sequences for {BLOCKS} Mamba cache blocks, and its check failed"
    return Observation(summary, "reported-error", {"batch": batch, "blocks": BLOCKS}, error)
