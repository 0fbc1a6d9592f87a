"""Most launches name a folder, and most folders are named after the model that was downloaded into them."""

from __future__ import annotations

import re

# Only a name that starts as one of these families is asked of the hub, so a private model's name stays here.
_PUBLISHERS = {
    "Qwen": r"Qwen\d|QwQ-",
    "deepseek-ai": r"DeepSeek-",
    "zai-org": r"GLM-\d",
    "moonshotai": r"Kimi-",
    "MiniMaxAI": r"MiniMax-",
    "openai": r"gpt-oss-",
    "google": r"gemma-\d",
    "meta-llama": r"(?:Meta-)?Llama-\d",
    "mistralai": r"(?:Mistral|Mixtral|Ministral|Devstral)-",
}
# Sizes, versions, dates and the publishers' own words. Any other word may be someone's own.
_PUBLIC_PART = re.compile(
    r"(?i)[a-z]?[\d.]+[a-z]?|\d+x\d+b|[a-z]\d+b|fp8|bf16|awq|gptq|int[48]|instruct|thinking|chat|base|it|coder|vl|next"
    r"|air|flash|exp|terminus|distill|qwen|llama|linear|omni|embedding|reranker|small|large|scout|maverick|lite|pro"
)


def published_as(folder: str) -> str | None:
    """Return the name on the hub of the model after which a folder is named, or None.

    >>> published_as("/data/Qwen3.5-35B-A3B/"), published_as("/data/Qwen3-8B-acme"), published_as("/data/model")
    ('Qwen/Qwen3.5-35B-A3B', None, None)
    """
    name = folder.rstrip("/").rpartition("/")[2]
    family, *parts = name.removeprefix("Meta-").split("-")
    if not (re.fullmatch(r"[A-Za-z]{3,10}[\d.]{0,4}", family) and parts):
        return None
    if not all(part == "oss" or _PUBLIC_PART.fullmatch(part) for part in parts):
        return None
    return next((f"{owner}/{name}" for owner, start in _PUBLISHERS.items() if re.match(start, name, re.I)), None)
