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

# The first that matches a model's or an architecture's name. Any other is unknown.
_ATTENTION_KINDS = (
    ("standard", r"distill"),
    ("MLA", r"deepseek|kimi|longcat|minicpm3|glm-?5|glm_?moe_?dsa|glm-?4\.7-flash|mistral-?large-?3|mistral-small-4"),
    ("special", r"gpt-?_?oss|gemma"),  # sinks; large heads and bidirectional prefixes
    ("hybrid", r"qwen-?3[._]?[5-9]|nemotron|jamba|mamba|falcon-?h1|granite-?4|lfm2|minimax"),
    ("standard", r"llama|qwen|qwq|mistral|mixtral|\bphi|glm-?4|\bopt-|\byi-|internlm|smollm|olmo"),
)


def attention_kind(name: str) -> str | None:
    """standard, MLA, special, or hybrid for a model that mixes in state-space layers of a shape that we lack."""
    return next((kind for kind, pattern in _ATTENTION_KINDS if re.search(pattern, name, re.IGNORECASE)), None)


def hybrid_model_named(name: str) -> HybridModel | None:
    return next((model for model in (QWEN3_NEXT,) if re.search(model.pattern, name, re.IGNORECASE)), None)
