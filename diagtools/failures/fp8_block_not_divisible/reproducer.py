"""Create the FP8 experts of a model shaped like Qwen3-235B-A22B, on one of 8 tensor-parallel ranks."""

from __future__ import annotations

from typing import Any

import torch

from diagtools.rules import Observation, Sandbox, call_with_known

WIDTH, HIDDEN, EXPERTS, BLOCK = 1536, 4096, 128, [128, 128]
LAYERS = "vllm.model_executor.layers"


class MethodBase:
    """A stand-in for vLLM's `FusedMoEMethodBase`."""

    def __init__(self, moe: Any = None) -> None:
        self.moe = moe


def run(sandbox: Sandbox, tp: int = 8) -> Observation:
    shard = WIDTH // tp
    sandbox.stand_in(
        f"the layer, its base class and the process group: one rank of {tp}; no kernel is chosen",
        FusedMoEMethodBase=MethodBase,
        get_tensor_model_parallel_world_size=lambda: tp,
    )
    sandbox.allow(f"{LAYERS}.quantization.utils.fp8_utils", f"{LAYERS}.fused_moe.oracle.fp8")
    fp8 = sandbox.load(f"{LAYERS}.quantization.fp8")
    fp8.select_fp8_moe_backend = lambda *args, **options: (sandbox.placeholder("backend"), None)
    fp8.get_fp8_moe_backend = lambda *args, **options: None
    layer: Any = torch.nn.Module()
    layer.moe_config = sandbox.settings(
        "moe_config", intermediate_size_per_partition=shard, hidden_dim=HIDDEN, tp_size=tp, moe_backend="auto"
    )
    layer.moe_config.w13_num_shards, layer.moe_parallel_config = 2, layer.moe_config.moe_parallel_config
    checkpoint = sandbox.settings(
        "quant_config", weight_block_size=BLOCK, is_checkpoint_fp8_serialized=True, activation_scheme="dynamic"
    )
    method = call_with_known(fp8.Fp8MoEMethod, quant_config=checkpoint, layer=layer, moe=layer.moe_config)
    try:
        with torch.device("meta"):  # shapes without memory
            method.create_weights(layer, EXPERTS, HIDDEN, shard, torch.bfloat16)
    except ValueError as error:
        if "is not divisible by weight quantization block" not in str(error):
            raise
        return Observation(f"vLLM refused experts {shard} wide", "reported-error", {"shard": shard}, error)
    block = shard // layer.w2_weight_scale_inv.shape[-1]
    summary = f"vLLM created experts {shard} wide, with a scale for each block of {block}; no kernel was run"
    return Observation(summary, None, {"shard": shard, "block": block})
