"""The files from which Transformers builds a model type's default processor.

They name no class, so Transformers goes by the model's type. They hold only the sizes that must fit the encoder.
"""

from __future__ import annotations

import json
from pathlib import Path

from diagtools.tasks.replay.model.model_config import Config, numbers, section


def write_processor(folder: Path, config: Config) -> None:
    """Write the settings of the processor, and of its parts for images, video and audio."""
    vision = section(config, "vision_config")
    parts = _image_settings(vision)
    if bins := numbers(config, "num_mel_bins"):
        parts["feature_size"] = bins[0]
    files = {
        "preprocessor_config.json": parts,
        "video_preprocessor_config.json": parts,
        "processor_config.json": _token_counts(config, vision),
    }
    for name, settings in files.items():
        (folder / name).write_text(json.dumps(settings), encoding="utf-8")


def _image_settings(vision: Config) -> Config:
    if "spatial_merge_size" in vision:  # it takes images of any size, as Qwen-VL does
        return {**_picked(vision, "patch_size", "temporal_patch_size"), "merge_size": vision["spatial_merge_size"]}
    if vision.get("model_type") == "pixtral":
        return _picked(vision, "patch_size")
    sides = numbers(vision, "image_size")
    if not sides:
        return {}
    square = {"height": sides[0], "width": sides[0]}
    return {"size": {"shortest_edge": sides[0]}, "crop_size": square} if _is_clip(vision) else {"size": square}


def _token_counts(config: Config, vision: Config) -> Config:
    """Return what a processor needs to count an image's tokens as the model does."""
    if vision.get("model_type") == "pixtral":
        return {**_picked(vision, "patch_size"), **_picked(config, "spatial_merge_size")}
    if config.get("model_type") in ("llava", "llava_next", "llava_next_video", "vipllava"):
        return {
            **_picked(vision, "patch_size"),
            "vision_feature_select_strategy": config.get("vision_feature_select_strategy", "default"),
            "num_additional_image_tokens": int(_is_clip(vision)),  # its class token
        }
    return {}


def _is_clip(vision: Config) -> bool:
    return vision.get("model_type") == "clip_vision_model"


def _picked(config: Config, *keys: str) -> Config:
    return {key: config[key] for key in keys if key in config}
