"""The KV block that vLLM gives a hybrid model, and the pages that it is split into. Standard library only."""

from __future__ import annotations

import math
from dataclasses import dataclass

from diagtools.facts.model_shapes import HybridModel

PAGE_LIMIT = 128  # of the TRTLLM kernel
CHECKPOINT_STRIDE = 64  # of FlashInfer's and Triton's gated-delta-net kernels alike
_KERNEL_PAGES = (1024, 512, 256, 128, 64, 32, 16)
_MODEL_BYTES = 2  # bfloat16


@dataclass(frozen=True)
class Layout:
    """The size of a hybrid model's KV block in tokens, and the figures that it follows from."""

    tensor_parallel: int
    kv_bytes: int
    state_bytes: int
    token_bytes: int
    block: int


def layout(
    model: HybridModel, tensor_parallel: int, kv_bytes: int, speculative_tokens: int = 0, alignment: int = 16
) -> Layout:
    """Compute the KV block that vLLM gives a hybrid model.

    vLLM makes an attention page at least as large as one linear-attention state.
    """
    conv_dim = (2 * model.linear_key_heads + model.linear_value_heads) * model.linear_head_dim
    conv_state = (model.conv_kernel - 1 + speculative_tokens) * conv_dim
    recurrent_state = model.linear_value_heads * model.linear_head_dim**2
    state_bytes = (conv_state + recurrent_state) // tensor_parallel * _MODEL_BYTES
    token_bytes = 2 * max(1, model.kv_heads // tensor_parallel) * model.head_dim * kv_bytes
    block = alignment * math.ceil(state_bytes / (alignment * token_bytes))
    return Layout(tensor_parallel, kv_bytes, state_bytes, token_bytes, block)


def kernel_page(block: int, largest: int = 64) -> int | None:
    """Return the largest kernel page size, up to `largest`, that divides the block, or None if none does."""
    return next((page for page in _KERNEL_PAGES if page <= largest and block % page == 0), None)
