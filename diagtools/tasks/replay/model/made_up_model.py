"""A small model, for a launch that names none."""

from __future__ import annotations

import json
from pathlib import Path

# Its sizes divide by 8 ranks and then by the 128 of block quantization, and every attention backend takes its heads.
_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "torch_dtype": "bfloat16",
    "num_hidden_layers": 2,
    "hidden_size": 2048,
    "intermediate_size": 4096,
    "hidden_act": "silu",
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 131072,
    "rope_theta": 500000.0,
    "rms_norm_eps": 1e-5,
    "vocab_size": 32768,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "tie_word_embeddings": False,
}


def write_plain_model(folder: Path) -> None:
    """Write the config.json of a Llama of two layers. `copy_model` adds a tokenizer to it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(_CONFIG, indent=2), encoding="utf-8")
    (folder / "generation_config.json").write_text("{}", encoding="utf-8")  # or SGLang warns that it falls back
