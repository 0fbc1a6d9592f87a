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
    ("none", r"(?:^|[/_-])(?:falcon-?)?mamba(?!.*llama)|FalconMamba|rwkv|xlstm"),  # only state-space layers
    ("standard", r"distill"),
    (
        "MLA",
        r"deepseek|kimi|longcat|minicpm3"  # DeepSeek-V3
        r"|glm-?5|glm_?moe_?dsa|glm-?4\.7-flash"  # GlmMoeDsaForCausalLM
        r"|mistral-?large-?3|mistral-small-4",  # Mistral-Large-3
    ),
    ("special", r"gpt-?_?oss|gemma"),  # sinks; large heads and bidirectional prefixes
    ("hybrid", r"qwen-?3[._]?[5-9]|nemotron|jamba|mamba|falcon-?h1|granite-?4|lfm2|minimax"),
    (
        "standard",
        r"llama|qwen|qwq|mistral|mixtral|(?:code|dev|magi|mini)stral|\bphi|glm-?4|\bopt-|\byi-|internlm|smollm|olmo",
    ),
)


def attention_kind(name: str) -> str | None:
    """Return the kind of attention that a model has: standard, MLA, special, hybrid or none, or None if unknown.

    A hybrid model mixes in state-space layers whose shape we do not know.

    >>> attention_kind("deepseek-ai/DeepSeek-V3"), attention_kind("DeepSeek-R1-Distill-Qwen-7B")
    ('MLA', 'standard')
    """
    # A publisher's name, or a folder above the model's, says nothing of it.
    own_name = re.sub(r"/snapshots/.*", "", name).rstrip("/").rpartition("/")[2].rpartition("--")[2]
    return next((kind for kind, pattern in _ATTENTION_KINDS if re.search(pattern, own_name, re.IGNORECASE)), None)


def hybrid_model_named(name: str) -> HybridModel | None:
    """Return the shape of the hybrid model with this name, or None if we do not know it."""
    return next((model for model in (QWEN3_NEXT,) if re.search(model.pattern, name, re.IGNORECASE)), None)


@dataclass(frozen=True)
class DenseModel:
    """A published 16-bit checkpoint whose layers all attend to the whole context."""

    billions: float  # of parameters, rounded down
    layers: int
    kv_heads: int
    head_dim: int
    context: int

    @property
    def weight_bytes(self) -> int:
        """The size of the weights, at two bytes a parameter."""
        return int(self.billions * 2e9)

    @property
    def kv_bytes_per_token(self) -> int:
        """The size of one token's keys and values in all layers, in a 16-bit cache."""
        return 2 * self.layers * self.kv_heads * self.head_dim * 2


# By the publisher's own id: a copy under another name may be quantised, or have another context.
_DENSE_MODELS = (
    (r"meta-llama/(?:Meta-)?Llama-3\.1-8B(?:-Instruct)?", DenseModel(8.0, 32, 8, 128, 131072)),
    (r"meta-llama/(?:Meta-)?Llama-3\.[13]-70B(?:-Instruct)?", DenseModel(70.5, 80, 8, 128, 131072)),
    (r"meta-llama/Llama-3\.2-1B(?:-Instruct)?", DenseModel(1.2, 16, 8, 64, 131072)),
    (r"meta-llama/Llama-3\.2-3B(?:-Instruct)?", DenseModel(3.2, 28, 8, 128, 131072)),
    (r"Qwen/Qwen3-4B", DenseModel(4.0, 36, 8, 128, 40960)),
    (r"Qwen/Qwen3-4B-(?:Instruct|Thinking)-2507", DenseModel(4.0, 36, 8, 128, 262144)),
    (r"Qwen/Qwen3-8B", DenseModel(8.1, 36, 8, 128, 40960)),
    (r"Qwen/Qwen3-14B", DenseModel(14.7, 40, 8, 128, 40960)),
    (r"Qwen/Qwen3-32B", DenseModel(32.7, 64, 8, 128, 40960)),
)
# The width of one expert, in checkpoints that are FP8 in blocks of 128 by 128.
_FP8_EXPERT_WIDTHS = (
    (r"Qwen/Qwen3-235B-A22B(?:-(?:Instruct|Thinking)-2507)?-FP8", 1536),
    (r"Qwen/Qwen3-30B-A3B(?:-(?:Instruct|Thinking)-2507)?-FP8", 768),
    (r"Qwen/Qwen3-Next-80B-A3B-(?:Instruct|Thinking)-FP8", 512),
)


def dense_model_named(name: str) -> DenseModel | None:
    """Return the shape of the dense model with exactly this id, or None if we do not know it."""
    return next((model for pattern, model in _DENSE_MODELS if re.fullmatch(pattern, name, re.IGNORECASE)), None)


def fp8_expert_width(name: str) -> int | None:
    """Return the width of one expert in the FP8 checkpoint with this id, or None if we do not know it."""
    return next((width for pattern, width in _FP8_EXPERT_WIDTHS if re.fullmatch(pattern, name, re.IGNORECASE)), None)
