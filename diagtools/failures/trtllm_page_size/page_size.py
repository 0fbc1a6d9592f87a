"""The arithmetic behind the error: read its numbers, and work out where the page size came from."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from itertools import combinations

from diagtools.facts.model import HybridModel

PAGE_LIMIT = 128  # of the TRTLLM kernel
KERNEL_PAGES = (64, 32, 16)
_ALIGNMENT = 16
_MODEL_BYTES = 2  # bfloat16


@dataclass(frozen=True)
class KernelShape:
    head_dim_per_cta_v: int
    head_dim_qk: int
    head_dim_v: int
    page: int


@dataclass(frozen=True)
class Layout:
    tensor_parallel: int
    kv_bytes: int
    state_bytes: int
    token_bytes: int

    @property
    def block(self) -> int:
        return _ALIGNMENT * math.ceil(self.state_bytes / (_ALIGNMENT * self.token_bytes))


def decode_shape(message: str) -> KernelShape | None:
    """The check appends its four numbers instead of filling in `%d`; None unless they split one way only."""
    tail = re.search(r"numTokensPerPage=%d((?: ?\d{1,20}){1,4})", message)
    if tail is None:
        return None
    numbers = tail[1].split()
    digits = "".join(numbers)[:20]
    cuts = combinations(range(1, len(digits)), 3)
    splits = (
        [numbers] if len(numbers) == 4 else [[digits[:a], digits[a:b], digits[b:c], digits[c:]] for a, b, c in cuts]
    )
    shapes = [KernelShape(*map(int, split)) for split in splits if not any(part[0] == "0" for part in split)]
    shapes = [shape for shape in shapes if len(numbers) == 4 or _is_plausible(shape)]
    return shapes[0] if len(shapes) == 1 else None


def _is_plausible(shape: KernelShape) -> bool:
    heads = (shape.head_dim_per_cta_v, shape.head_dim_qk, shape.head_dim_v)
    return (
        all(32 <= head <= 2048 and head % 8 == 0 for head in heads)
        and shape.head_dim_v % shape.head_dim_per_cta_v == 0
        and shape.page % 8 == 0
    )


def layout(model: HybridModel, tensor_parallel: int, kv_bytes: int, speculative_tokens: int = 0) -> Layout:
    """vLLM makes an attention page hold at least the bytes of one linear-attention state."""
    conv_dim = (2 * model.linear_key_heads + model.linear_value_heads) * model.linear_head_dim
    conv_state = (model.conv_kernel - 1 + speculative_tokens) * conv_dim
    recurrent_state = model.linear_value_heads * model.linear_head_dim**2
    return Layout(
        tensor_parallel=tensor_parallel,
        kv_bytes=kv_bytes,
        state_bytes=(conv_state + recurrent_state) // tensor_parallel * _MODEL_BYTES,
        token_bytes=2 * max(1, model.kv_heads // tensor_parallel) * model.head_dim * kv_bytes,
    )


def kernel_page(block: int) -> int | None:
    return next((page for page in KERNEL_PAGES if block % page == 0), None)
