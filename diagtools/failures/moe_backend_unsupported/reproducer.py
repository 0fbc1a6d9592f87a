"""Ask for FlashInfer's CUTLASS kernels for NVFP4 experts on an SM120 GPU."""

from __future__ import annotations

import os

from diagtools.harness.made_up_gpu import cuda_platform
from diagtools.rules import NotApplicableError, Observation, Sandbox

MOE = "vllm.model_executor.layers.fused_moe"
QUANTISATION = "vllm.model_executor.layers.quantization.utils"


def run(sandbox: Sandbox, backend: str = "flashinfer_cutlass", capability: tuple[int, int] = (12, 0)) -> Observation:
    under = MOE.replace(".", "/")
    if sandbox.find("def is_supported_config(", f"{under}/modular_kernel") is None:
        raise NotApplicableError("this build does not ask each MoE kernel what it supports")
    # Older releases read the variables, and newer ones the configuration.
    flavour = "latency" if backend == "flashinfer_trtllm" else "throughput"
    os.environ.update(VLLM_USE_FLASHINFER_MOE_FP4="1", VLLM_FLASHINFER_MOE_BACKEND=flavour)
    kernels = (sandbox.find(text, under) for text in ("class FlashInferExperts(", "class TrtLlmNvFp4Experts"))
    sandbox.allow(*filter(None, kernels), f"{MOE}.modular_kernel", f"{MOE}.activation", f"{MOE}.oracle.base")
    sandbox.allow(f"{QUANTISATION}.quant_utils", f"{QUANTISATION}.flashinfer_utils")
    cuda_platform(sandbox, capability)
    sandbox.stand_in(
        "FlashInfer, taken to be installed; the layer's configuration: gated SiLU experts on one GPU",
        has_flashinfer_cutlass_fused_moe=lambda: True,
        has_flashinfer_trtllm_fused_moe=lambda: True,
    )
    has_names = sandbox.find("class MoEActivation(", f"{under}/activation")
    config = sandbox.settings(
        "moe_config",
        moe_backend=backend,
        activation=sandbox.load(has_names).MoEActivation.SILU if has_names else "silu",
        activation_format=sandbox.load(f"{MOE}.modular_kernel").FusedMoEActivationFormat.Standard,
        is_act_and_mul=True,
        hidden_dim=2048,
        swiglu_limit=None,
        moe_parallel_config=sandbox.settings("moe_parallel_config", dp_size=1, ep_size=1),
    )
    keys = sandbox.load(f"{QUANTISATION}.quant_utils")
    try:
        chosen, _ = sandbox.load(f"{MOE}.oracle.nvfp4").select_nvfp4_moe_backend(
            config, keys.kNvfp4Static, keys.kNvfp4Dynamic
        )
    except ValueError as error:
        if "since kernel does not support current device" not in str(error):
            raise
        return Observation(f"vLLM refused {backend} on this GPU", "reported-error", {"backend": None}, error)
    return Observation(f"vLLM chose {chosen.value}; no kernel was run", None, {"backend": chosen.value})
