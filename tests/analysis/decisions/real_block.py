"""Run in a child: vLLM's own allocator and page selection, on Qwen3-Next's real shape."""

import itertools
from types import SimpleNamespace as Names

import torch

from diagtools.facts.model_shapes import QWEN3_NEXT as MODEL
from diagtools.failures.trtllm_page_size import reproducer
from diagtools.upstream.observation import Observation

GRID = {
    "capability": (90, 100, 103),
    "tp": (1, 2, 4, 8),
    "cache": ("auto", "fp8"),
    "speculative": (0, 2),
}


def run(sandbox):
    """Return vLLM's block size and page size for each cell of the grid."""
    cell = Names()
    config = reproducer._stand_in_for_machine_and_model(sandbox, "vllm.model_executor.models.qwen3_next")
    platform = sandbox._names["current_platform"]
    platform.is_device_capability = lambda wanted: wanted == cell.capability
    platform.has_device_capability = lambda wanted: wanted <= cell.capability
    sandbox.stand_in("one context", get_dcp_group=lambda: Names(world_size=1, rank_in_group=0))
    sandbox.stand_in("dtypes", STR_DTYPE_TO_TORCH_DTYPE={"fp8": torch.uint8})
    sandbox.allow(*reproducer.HELPERS)
    sandbox.load("vllm.envs").VLLM_ATTENTION_BACKEND = "FLASHINFER"
    specs, utils = sandbox.load("vllm.v1.kv_cache_interface"), sandbox.load("vllm.utils.flashinfer")
    utils.has_nvidia_artifactory = lambda: True
    backend = sandbox.load("vllm.v1.attention.backends.flashinfer").FlashInferBackend
    config.model_config.get_num_kv_heads = lambda parallel: max(1, MODEL.kv_heads // cell.tp)
    config.model_config.get_num_attention_heads = lambda parallel: MODEL.query_heads // cell.tp
    cells = []
    for values in itertools.product(*GRID.values()):
        vars(cell).update(zip(GRID, values, strict=True))
        utils.supports_trtllm_attention.cache_clear()
        config.parallel_config.tensor_parallel_size = cell.tp
        config.speculative_config = Names(num_speculative_tokens=cell.speculative) if cell.speculative else None
        vars(config.cache_config).update(block_size=16, cache_dtype=cell.cache)
        block = reproducer._allocator_block(sandbox, config, backend)
        dtype, heads = torch.uint8 if cell.cache == "fp8" else torch.bfloat16, max(1, MODEL.kv_heads // cell.tp)
        spec = specs.FullAttentionSpec(block_size=block, num_kv_heads=heads, head_size=MODEL.head_dim, dtype=dtype)
        page = reproducer._kernel_page(sandbox, config, backend, spec)
        cells.append([*values, block, page])
    return Observation("ran", observed={"cells": cells})
