"""A plain tokenizer for a model whose own is missing: one token a byte, and the tokens that are looked up by name.

Its ids have gaps, so that it stays small and yet has a token at each id that the config names.
"""

from __future__ import annotations

import itertools
import json
from pathlib import Path
from typing import Any

from diagtools.tasks.replay.model.made_up_tokens import MARKERS, media_tokens
from diagtools.tasks.replay.model.model_config import Config, is_multimodal, numbers, section

PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] }}: "
    "{% if message['content'] is string %}{{ message['content'] }}"
    "{% elif message['content'] %}{% for part in message['content'] %}"
    "{% if part['type'] == 'text' %}{{ part['text'] }}"
    "{% elif 'image' in part['type'] %}{{ image_token }}"
    "{% elif 'video' in part['type'] %}{{ video_token }}"
    "{% elif 'audio' in part['type'] %}{{ audio_token }}{% endif %}"
    "{% endfor %}{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
_TEXT_TOKENS = {"</s>": ("eos",), "<s>": ("bos",), "<pad>": ("pad",)}
# A kernel that does not run leaves zeros, so every sampled token is 0, and it must show in an answer.
_TOKEN_ZERO = "a"
_NO_LIMIT = 1 << 31
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}


def write_tokenizer(folder: Path, config: Config, chat_template: Any = None) -> dict[str, int]:
    """Write tokenizer.json and tokenizer_config.json. Return the media tokens' ids that the config lacks, by key."""
    size = next(iter(numbers(section(config, "text_config"), "vocab_size") + numbers(config, "vocab_size")), _NO_LIMIT)
    types = f"{config.get('model_type')} {section(config, 'vision_config').get('model_type')}"
    media = media_tokens(types) if is_multimodal(config) else {}
    named = {**media, **_TEXT_TOKENS}

    token_at = {0: _TOKEN_ZERO}
    text_of: dict[str, str] = {}  # by name
    for text, names in named.items():
        stated = next((at for at in _stated_ids(config, names) if 0 < at < size), None)
        # Two names may have one id, as the end of a text and the padding often do.
        shared = text if stated is None else token_at.setdefault(stated, text)
        text_of.update(dict.fromkeys(names, shared))
    unplaced = [text for text, names in named.items() if not names or text_of[names[0]] == text]
    # A tokenizer class of Transformers 5 may be forced on it that writes a space as U+2581.
    wanted = [text for text in dict.fromkeys([*unplaced, *_bytes(), *MARKERS, "▁"]) if text not in token_at.values()]
    taken = {*token_at, *_stated_ids(config, ("eos",))}  # any of several ids may end a text
    free = itertools.filterfalse(taken.__contains__, range(size))
    token_at.update(zip(free, wanted, strict=False))  # a tiny vocabulary takes what fits

    id_of = {text: at for at, text in sorted(token_at.items())}
    added = {at: _added(text, special=text in named) for text, at in id_of.items() if len(text) > 1}
    attributes = {f"{name}_token": text for name, text in text_of.items() if text in id_of}
    usual: Config = {key: attributes.pop(key) for key in ("bos_token", "eos_token", "pad_token") if key in attributes}
    settings: Config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "added_tokens_decoder": added,
        **usual,
        "unk_token": usual.get("eos_token"),
        "extra_special_tokens": attributes,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        "chat_template": chat_template or PLAIN_TEMPLATE,
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": at, **token} for at, token in added.items()],
        "pre_tokenizer": _BYTE_LEVEL,
        "post_processor": _BYTE_LEVEL,
        "decoder": _BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": id_of, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")
    unstated = {names[0]: text for text, names in media.items() if names and not _stated_ids(config, names)}
    return {f"{name}_token_id": id_of[text] for name, text in unstated.items() if text in id_of}


def _stated_ids(config: Config, names: tuple[str, ...]) -> list[int]:
    return numbers(config, *(f"{name}_token_{ending}" for name in names for ending in ("id", "index")))


def _added(text: str, *, special: bool) -> dict[str, Any]:
    unstripped = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"content": text, **unstripped, "special": special}


def _bytes() -> list[str]:
    """Return the letter for each byte, with ASCII first. A byte that does not print has one from U+0100 on."""
    spare = map(chr, itertools.count(256))
    return [chr(byte) if chr(byte).isprintable() and byte != ord(" ") else next(spare) for byte in range(256)]
