"""Run vLLM's sampler warm-up, with its real sampler, in the memory that a high fraction would leave."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING

import torch

from diagtools.harness.gpu.limits import cap_memory
from diagtools.rules import NotApplicableError, Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

HEADROOM_GIB, VOCABULARY = 2, 151_936


def run(sandbox: Sandbox, rank: Rank, *, max_num_seqs: int) -> Observation:
    module = sandbox.find("when warming up sampler", "vllm/v1/worker/gpu_model_runner")
    if module is None:
        raise NotApplicableError("this build does not warm its sampler up in that way")
    cap_memory(sandbox, HEADROOM_GIB)
    sandbox.stand_in(
        f"the model: random logits over Qwen's {VOCABULARY:,} tokens, and no logits processors",
        LogitsProcessors=lambda: SimpleNamespace(argmax_invariant=[], non_argmax_invariant=[]),
        SamplerOutput=SimpleNamespace,
    )
    sandbox.allow("vllm.v1.sample.metadata", "vllm.v1.sample.ops.topk_topp_sampler")
    sandbox.stand_in(
        "the platform, answered so that vLLM samples with torch and not with FlashInfer",
        current_platform=sandbox.settings("current_platform", is_cuda=lambda: False, is_cpu=lambda: False),
    )
    sampler = sandbox.load("vllm.v1.sample.sampler").Sampler()
    model = SimpleNamespace(compute_logits=lambda hidden, *_: hidden.new_empty(len(hidden), VOCABULARY).normal_())
    runner = sandbox.settings("runner", model=model, sampler=sampler, device="cuda", speculative_config=None)
    warm_up = sandbox.load(module).GPUModelRunner._dummy_sampler_run
    try:
        tokens = warm_up(runner, torch.zeros(max_num_seqs, 1, dtype=torch.bfloat16, device="cuda")).sampled_token_ids
    except RuntimeError as error:
        if "when warming up sampler" not in str(error):
            raise
        summary = f"vLLM's warm-up of {max_num_seqs} sequences ran out of memory in {HEADROOM_GIB} GiB"
        return Observation(summary, "reported-error", {}, error)
    peak = torch.cuda.max_memory_allocated() >> 20
    return Observation(f"it sampled {len(tokens.tolist())} tokens, at a peak of {peak:,} MiB", None, {"peak_mib": peak})
