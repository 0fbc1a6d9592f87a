"""Run the largest decode batch that vLLM keeps for a small Mamba cache through its real Triton convolution."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

import torch

from diagtools.failures.mamba_cache_lines_assert import reproducer
from diagtools.harness.mamba_graphs import BLOCKS
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

_TOLERANCE = 1e-4  # float32 on both sides


def run(sandbox: Sandbox, rank: Rank) -> Observation:
    batch, chosen = reproducer.choose_batch(sandbox)
    sandbox.use_installed("triton")
    sandbox.stand_in(
        "vLLM's import of Triton, which gets the installed one",
        triton=importlib.import_module("triton"),
        tl=importlib.import_module("triton.language"),
    )
    convolution = sandbox.load(reproducer.CONVOLUTION)
    tokens, states, weights = reproducer.decode_inputs(batch, "cuda")
    # The kernel overwrites both the tokens and the states.
    window = torch.cat([states[reproducer.cache_lines(batch, tokens.device)], tokens[..., None]], dim=-1)
    expected = (window * weights).sum(dim=-1)
    try:
        output = reproducer.update(convolution, tokens, states, weights)
    except AssertionError as failed:
        return reproducer.too_few_lines(failed, batch)
    error = float((output - expected).norm() / expected.norm())
    if not error < _TOLERANCE:
        raise AssertionError(f"the convolution's output is off by {error:.2g} of torch's")
    summary = f"{chosen}; the kernel ran that batch, with a relative error of {error:.1e} against torch"
    return Observation(summary, None, {"batch": batch, "blocks": BLOCKS, "relative_error": error})
