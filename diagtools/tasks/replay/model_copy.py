"""The copy of a model that the child sees: its JSON, without what names code or a path, and its headers."""

from __future__ import annotations

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diagtools.upstream.hub_model import LARGEST_FILE, MODEL_FILE, header_only
from diagtools.util.errors import InputError, is_full_disk, writing_temporary

_NAMES_CODE_OR_A_PATH = re.compile(
    r"auto_map|custom_pipelines|configuration_files|transformers_weights|chat_template|fast_tokenizer_files"
    r"|.*_implementation(?:_internal)?|.*trust_remote_code"
)
_MAY_NAME_A_PATH = re.compile(r"(?:.*_)?(?:files?|paths?|dir|folder|url)")
_MAY_NAME_CODE = re.compile(r"(?:.*_)?(?:class|cls|function|fn|target|module|type)_?")
_A_PATH = re.compile(r"[/~]\w|\w+://|(?:.*/)?\.\.(?:/|$)")
# Tokens may look like anything, and only the tokenizers library reads these, as data.
VOCABULARIES = ("tokenizer.json", "tekken.json", "added_tokens.json")


@dataclass(frozen=True)
class ModelCopy:
    """What a copy turned out to hold."""

    name: str  # its folder, below the child's working folder
    has_checkpoint: bool
    has_tokenizer: bool
    has_processor: bool
    has_own_code: bool


@writing_temporary("a copy of the model's files")
def copy_model(source: Path, models: Path, launched_as: str) -> ModelCopy:
    """Copy a model's files to a folder under `models`. Raises InputError for a file that cannot be read."""
    # The engines look at a model's name, and print it in their errors.
    parts = [re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", part)[:96] for part in launched_as.split("/") if part]
    if len(parts) == 1 and "." in parts[0]:  # vLLM takes a draft model named `module.Name` for a class to import
        parts.insert(0, "local")
    name = "/".join(parts[-2:]) or "model"
    target = models / name
    target.mkdir(parents=True, exist_ok=True)
    has_own_code = False
    for file in sorted(source.iterdir()):
        if not (MODEL_FILE.fullmatch(file.name) and file.is_file()):
            continue
        try:
            if file.suffix == ".safetensors":
                (target / file.name).write_bytes(header_only(_header_of(file)))
            elif file.stat().st_size > LARGEST_FILE:
                continue
            elif file.name in VOCABULARIES:
                shutil.copyfile(file, target / file.name)
            else:
                document = json.loads(file.read_bytes())
                has_own_code |= file.name == "config.json" and "auto_map" in document
                (target / file.name).write_text(json.dumps(_without_names(document)), encoding="utf-8")
        except (OSError, ValueError, TypeError, RecursionError) as error:
            if is_full_disk(error):
                raise
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"the model's {file.name} cannot be read: {cause}") from error
    files = {file.name for file in target.iterdir()}
    return ModelCopy(
        name,
        has_checkpoint=_has_every_shard(target, files),
        has_tokenizer=bool(files & {"tokenizer.json", "tekken.json"}),
        has_processor=bool(files & {"preprocessor_config.json", "processor_config.json"}),
        has_own_code=has_own_code,
    )


def _header_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > LARGEST_FILE:
            raise ValueError("it has no safetensors header, as a Git LFS pointer has none")
        header = stream.read(length)
    json.loads(header)
    return header


def _has_every_shard(folder: Path, files: set[str]) -> bool:
    """With a part of a checkpoint, the engine would blame the model for the weights that are missing."""
    shards = {name for name in files if name.endswith(".safetensors")}
    index = folder / "model.safetensors.index.json"
    if index.is_file():
        document = json.loads(index.read_bytes())
        listed = document.get("weight_map") if isinstance(document, dict) else None
        return isinstance(listed, dict) and bool(listed) and set(map(str, listed.values())) <= shards
    counts = {int(found[1]) for name in shards if (found := re.search(r"-of-(\d{1,6})\.", name))}
    return len(shards) >= max(counts, default=1)


def _without_names(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_names(item) for item in value if not (isinstance(item, str) and _A_PATH.match(item))]
    if isinstance(value, dict):
        return {key: _without_names(item) for key, item in value.items() if not _names_something(key, item)}
    return value


def _names_something(key: str, value: Any) -> bool:
    if _NAMES_CODE_OR_A_PATH.fullmatch(key):
        return True
    if not isinstance(value, str):
        return False
    is_dotted = bool(re.fullmatch(r"[A-Za-z_][\w-]*(?:[.:/]+[A-Za-z_][\w-]*)+", value))
    return bool(
        _MAY_NAME_A_PATH.fullmatch(key) or _A_PATH.match(value) or (is_dotted and _MAY_NAME_CODE.fullmatch(key))
    )
