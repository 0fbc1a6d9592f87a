"""Questions to a model's config.json, which may hold anything."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from diagtools.util.errors import InputError

Config = dict[str, Any]

# Each is an object that the engine builds. Real models have up to some 160 layers and 1,000 experts.
_MOST = (
    (re.compile(r"(?:\w+_)?(?:num|n)_(?:\w+_)?layers?|(?:en|de)coder_layers|layers|depth"), 1024),
    (re.compile(r"(?:\w+_)?(?:num|n)_(?:\w+_)?experts?"), 16384),
)
_SEES_OR_HEARS = re.compile(r"(?:vision|visual|vit|audio|speech)(?:_\w+)?_config|vision_encoder|visual|num_mel_bins")


def sections(config: Config) -> Iterator[Config]:
    """Yield the config, and then those inside it, such as `text_config`."""
    yield config
    for value in config.values():
        if isinstance(value, dict):
            yield from sections(value)


def numbers(config: Config, *keys: str) -> list[int]:
    """Return the whole numbers under these keys, in any section, the outermost first.

    >>> numbers({"eos": [1, 2], "text_config": {"eos": 3}, "other": {"eos": None}}, "eos")
    [1, 2, 3]
    """
    values = [section.get(key) for section in sections(config) for key in keys]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in items if type(item) is int and item >= 0]


def section(config: Config, key: str) -> Config:
    """Return the section of this name, at any depth. It is empty if there is none."""
    return next((outer[key] for outer in sections(config) if isinstance(outer.get(key), dict)), {})


def is_multimodal(config: Config) -> bool:
    """Say whether the model takes images, video or audio."""
    filled = (key for inner in sections(config) for key, value in inner.items() if value not in (None, False))
    return any(map(_SEES_OR_HEARS.fullmatch, filled))


def check_size(config: Config) -> None:
    """Raise InputError for a model that would take the whole time limit to build."""
    for inner in sections(config):
        for key, value in inner.items():
            for counts, most in _MOST:
                if isinstance(value, (int, float)) and value > most and counts.fullmatch(key[:100]):
                    raise InputError(f"the model's {key[:100]} is {value:,}, and at most {most:,} are simulated")
