"""Shapes of the models that rules reason about. A report seldom states them, so they are assumed."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class HybridModel:
    """A model that mixes attention layers with gated-delta-net layers."""

    name: str
    pattern: str
    query_heads: int
    kv_heads: int
    head_dim: int
    linear_key_heads: int
    linear_value_heads: int
    linear_head_dim: int
    conv_kernel: int


# The defaults of vLLM's Qwen3NextConfig, which are those of Qwen3-Next-80B-A3B.
QWEN3_NEXT = HybridModel(
    name="Qwen3-Next",
    pattern=r"qwen-?3[-_ ]?next",
    query_heads=16,
    kv_heads=2,
    head_dim=256,
    linear_key_heads=16,
    linear_value_heads=32,
    linear_head_dim=128,
    conv_kernel=4,
)


def hybrid_model_named(name: str) -> HybridModel | None:
    return next((model for model in (QWEN3_NEXT,) if re.search(model.pattern, name, re.IGNORECASE)), None)
