"""Call FlashInfer's TRTLLM FP4 MoE with float32 routing logits, and read the expert weights that it returns."""

from __future__ import annotations

import functools
import inspect
from types import SimpleNamespace
from typing import Any

import torch

from diagtools.rules import Observation, Sandbox

WEIGHTS = ((0.75, 0.25), (0.625, 0.375))
TOKENS, TOP_K, EXPERTS, HIDDEN = 2, 2, 8, 256
DEEPSEEK_V3_ROUTING = 2


def run(sandbox: Sandbox) -> Observation:
    _stand_in_for_the_gpu(sandbox)
    sandbox.allow("flashinfer.tllm_enums", "flashinfer.fused_moe.shared.inputs")
    moe = sandbox.load("flashinfer.fused_moe.core").trtllm_fp4_block_scale_moe
    # Each release requires other arguments, and this call needs none of those that it does not name.
    parameters = inspect.signature(moe).parameters
    unused = {name: None for name, parameter in parameters.items() if parameter.default is parameter.empty}
    returned = moe(**(unused | _arguments()))[1]

    written = torch.tensor(WEIGHTS, dtype=torch.bfloat16)
    # A kernel that wrote nothing, or elsewhere, would otherwise pass for the failure.
    if not torch.equal(returned.view(torch.bfloat16).view(-1, TOP_K)[:TOKENS], written):
        raise AssertionError("the returned tensor does not have the bits that the kernel wrote")
    dtype = str(returned.dtype).removeprefix("torch.")
    observed = {"dtype": dtype, "written": written.flatten().tolist(), "returned": returned.flatten().tolist()}
    summary = f"the weight {written[0, 0].item()} came back as {dtype} {returned[0, 0].item():.4g}"
    return Observation(summary, None if observed["returned"] == observed["written"] else "wrong-value", observed)


def _arguments() -> dict[str, Any]:
    return {
        "routing_logits": torch.zeros(TOKENS, EXPERTS, dtype=torch.float32),
        "hidden_states": torch.zeros(TOKENS, HIDDEN // 2, dtype=torch.uint8),
        "hidden_states_scale": torch.zeros(TOKENS, HIDDEN // 16, dtype=torch.float8_e4m3fn),
        "gemm1_weights": torch.zeros(EXPERTS, 2 * HIDDEN, HIDDEN // 2, dtype=torch.uint8),
        "gemm1_weights_scale": torch.zeros(EXPERTS, 2 * HIDDEN, HIDDEN // 16, dtype=torch.float8_e4m3fn),
        "gemm2_weights": torch.zeros(EXPERTS, HIDDEN, HIDDEN // 2, dtype=torch.uint8),
        "gemm2_weights_scale": torch.zeros(EXPERTS, HIDDEN, HIDDEN // 16, dtype=torch.float8_e4m3fn),
        "num_experts": EXPERTS,
        "local_num_experts": EXPERTS,
        "local_expert_offset": 0,
        "top_k": TOP_K,
        "intermediate_size": HIDDEN,
        "routing_method_type": DEEPSEEK_V3_ROUTING,
        "do_finalize": False,
        "enable_pdl": False,
    }


def _stand_in_for_the_gpu(sandbox: Sandbox) -> None:
    # The older kernels return two tensors, and the later ones three.
    returns_two = sandbox.find("expanded_idx_to_permuted_idx = intermediate_output", "flashinfer/fused_moe/core")
    kernel = functools.partial(_write_bfloat16_weights, results=2 if returns_two else 3)
    compiled = sandbox.settings("kernels", trtllm_fp4_block_scale_moe=kernel)
    module = sandbox.settings("module", build_and_load=lambda: compiled)
    sandbox.stand_in(
        "the compiled MoE kernel: it computes nothing, and writes fixed bfloat16 weights from the start of the "
        "tensor that FlashInfer allocated, as the CUDA routing kernel does",
        gen_trtllm_gen_fused_moe_sm100_module=lambda **options: module,
    )
    tuner = SimpleNamespace(choose_one=lambda *arguments, **options: (None, -1))
    sandbox.stand_in("the autotuner, which takes the default tactic", AutoTuner=SimpleNamespace(get=lambda: tuner))
    vars(torch.cuda).update(current_device=lambda: 0)
    sandbox.stand_in("one GPU of compute capability 10.0", get_compute_capability=lambda device: (10, 0))


def _write_bfloat16_weights(*arguments: Any, results: int) -> list[torch.Tensor]:
    # The two outputs of this shape are the expert ids and then the weights.
    _, weights = (a for a in arguments if torch.is_tensor(a) and a.shape == (TOKENS, TOP_K))
    weights.zero_()
    weights.view(torch.bfloat16).view(-1, TOP_K)[:TOKENS] = torch.tensor(WEIGHTS)
    return [torch.zeros(1)] * results
