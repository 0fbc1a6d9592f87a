"""Have vLLM check 6 GiB of KV cache against one request to a model shaped like Llama 3.1 8B."""

from __future__ import annotations

import torch

from diagtools.rules import Observation, Sandbox, UnavailableError, call_with_known

GIB = 2**30
AVAILABLE = 6 * GIB
LAYERS, KV_HEADS, HEAD_SIZE = 32, 8, 128


def run(sandbox: Sandbox, max_model_len: int) -> Observation:
    home = sandbox.find("def check_enough_kv_cache_memory(", "vllm/v1/core/")
    if home is None:
        raise UnavailableError("this build makes the check inside its cache planner, which the scenario does not run")
    sandbox.stand_in(
        "the profiling run, which leaves 6 GiB; the engine's configuration; vLLM's helpers for sizes",
        GiB_bytes=GIB,
        cdiv=lambda a, b: -(-a // b),
        round_up=lambda a, b: -(-a // b) * b,
        get_dtype_size=lambda dtype: dtype.itemsize,
        format_gib=lambda size: f"{round(size / GIB, 2)}",
    )
    specs = sandbox.load("vllm.v1.kv_cache_interface")
    shape = {"block_size": 16, "num_kv_heads": KV_HEADS, "head_size": HEAD_SIZE, "dtype": torch.bfloat16}
    layer = call_with_known(specs.FullAttentionSpec, **shape, use_mla=False)
    config = sandbox.settings(
        "vllm_config",
        model_config=sandbox.settings("model_config", max_model_len=max_model_len),
        parallel_config=sandbox.settings("parallel", decode_context_parallel_size=1, prefill_context_parallel_size=1),
        attention_config=sandbox.settings("attention_config", hisparse_config=None),
        speculative_config=None,
    )
    observed = {"needed_gib": LAYERS * layer.max_memory_usage_bytes(config) / GIB, "available_gib": AVAILABLE / GIB}
    try:
        layers = {f"model.layers.{index}.attn": layer for index in range(LAYERS)}
        sandbox.load(home).check_enough_kv_cache_memory(config, layers, AVAILABLE)
    except ValueError as error:
        if "KV cache is needed" not in str(error):
            raise
        summary = f"vLLM refused {max_model_len:,} tokens, which need {observed['needed_gib']:g} GiB"
        return Observation(summary, "reported-error", observed, error)
    return Observation(
        f"vLLM accepted {max_model_len:,} tokens, which need {observed['needed_gib']:g} GiB", None, observed
    )
