"""The copy of a model that the child sees: its JSON, without what names code or a path, and its headers."""

from __future__ import annotations

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diagtools.tasks.replay.model.made_up_processor import write_processor
from diagtools.tasks.replay.model.made_up_tokenizer import PLAIN_TEMPLATE, write_tokenizer
from diagtools.tasks.replay.model.model_config import Config, check_size, is_multimodal
from diagtools.upstream.hub_model import LARGEST_FILE, MODEL_FILE, header_only
from diagtools.util.errors import InputError, is_full_disk, writing_temporary

# These keys are not copied, since they would make the engine load the model's own code, or another file.
_NAMES_CODE_OR_A_PATH = re.compile(
    r"auto_map|custom_pipelines|configuration_files|transformers_weights|chat_template|fast_tokenizer_files"
    r"|.*_implementation(?:_internal)?|.*trust_remote_code"
)
_MAY_NAME_A_PATH = re.compile(r"(?:.*_)?(?:files?|paths?|dir|folder|url)")
_MAY_NAME_CODE = re.compile(r"(?:.*_)?(?:class|cls|function|fn|target|module|type)_?")
_A_PATH = re.compile(r"[/~]\w|\w+://|(?:.*/)?\.\.(?:/|$)")
# Tokens may look like anything, and only the tokenizers library reads these, as data.
VOCABULARIES = ("tokenizer.json", "tekken.json", "added_tokens.json", "vocab.json", "vocab.txt", "merges.txt")
_TEMPLATE_FILES = ("chat_template.jinja", "chat_template.json")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


@dataclass(frozen=True)
class ModelCopy:
    """What a copy turned out to hold."""

    name: str  # its folder, below the child's working folder
    has_checkpoint: bool
    has_processor: bool  # its own, or a made-up one
    has_own_code: bool  # which was left out
    tokenizer_is_made_up: bool
    processor_is_made_up: bool
    template_refused: bool  # it has a chat template, and a plain one took its place


@writing_temporary("a copy of the model's files")
def copy_model(source: Path, models: Path, launched_as: str, *, sandboxed: bool) -> ModelCopy:
    """Copy a model's files to a folder under `models`, and make up a tokenizer or a processor that it lacks.

    A chat template is a program, so it is kept only if the child is `sandboxed`. Raises InputError for a file that
    cannot be read, and for a model of an absurd size.
    """
    name = copy_name(launched_as)
    target = models / name
    originals = copy_own_files(source, target, with_templates=sandboxed)
    config = _object(originals.get("config.json") or originals.get("params.json"))
    check_size(config)
    settings = _object(originals.get("tokenizer_config.json"))

    lacks_tokenizer = not _has_tokenizer(target, set(originals), has_own_class="auto_map" in settings)
    if lacks_tokenizer:
        for part in (*VOCABULARIES, "special_tokens_map.json"):
            (target / part).unlink(missing_ok=True)
        with_endings = {**config, "generation_config": originals.get("generation_config.json")}
        ids = write_tokenizer(target, with_endings, settings.get("chat_template") if sandboxed else None)
        if ids and "config.json" in originals:  # else the model would look for its type's default ids
            _update(target / "config.json", ids)
    elif "auto_map" in settings:
        _update(target / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})

    has_template = any(
        file in _TEMPLATE_FILES or _object(document).get("chat_template") for file, document in originals.items()
    )
    template_refused = has_template and not sandboxed
    if template_refused or (lacks_tokenizer and not has_template):  # a processor looks only in this file
        (target / "chat_template.jinja").write_text(PLAIN_TEMPLATE, encoding="utf-8")

    has_processor = any(file in originals for file in _PROCESSOR_FILES)
    lacks_processor = is_multimodal(config) and not has_processor
    if lacks_processor:
        write_processor(target, config)
    return ModelCopy(
        name,
        has_checkpoint=_has_every_shard(target, set(originals)),
        has_processor=has_processor or lacks_processor,
        has_own_code="auto_map" in config,
        tokenizer_is_made_up=lacks_tokenizer,
        processor_is_made_up=lacks_processor,
        template_refused=template_refused,
    )


def copy_own_files(source: Path, target: Path, *, with_templates: bool) -> dict[str, Any]:
    """Copy what is safe of a model's files, and make nothing up. Return each file's original JSON, if it was read."""
    originals: dict[str, Any] = {}
    target.mkdir(parents=True, exist_ok=True)
    for file in sorted([*source.iterdir(), *source.glob("[0-9]*/config.json")]):
        name = file.relative_to(source).as_posix()
        if not (MODEL_FILE.fullmatch(name) and file.is_file()):
            continue
        try:
            if file.suffix == ".safetensors" or file.stat().st_size <= LARGEST_FILE:
                (target / name).parent.mkdir(exist_ok=True)
                originals[name] = _copy_file(file, target / name, with_templates)
        except (OSError, ValueError, TypeError, RecursionError) as error:
            if is_full_disk(error):
                raise
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"the model's {name} cannot be read: {cause}") from error
    return originals


def _copy_file(file: Path, copy: Path, with_templates: bool) -> Any:
    if file.name in _TEMPLATE_FILES and not with_templates:
        return None
    if file.suffix == ".safetensors":
        copy.write_bytes(header_only(_header_of(file)))
        return None
    if file.name in (*VOCABULARIES, "chat_template.jinja"):
        shutil.copyfile(file, copy)
        return None
    original = json.loads(file.read_bytes())
    kept: Any = _library_modules(original) if file.name == "modules.json" else _without_names(original)
    if with_templates and "chat_template" in _object(original):
        kept["chat_template"] = original["chat_template"]
    copy.write_text(json.dumps(kept), encoding="utf-8")
    return original


def copy_name(launched_as: str) -> str:
    """The engines look at a model's name, and print it in their errors."""
    parts = [re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", part)[:96] for part in launched_as.split("/") if part]
    if len(parts) == 1 and "." in parts[0]:  # vLLM takes a draft model named `module.Name` for a class to import
        parts.insert(0, "local")
    return "/".join(parts[-2:]) or "model"


def _has_tokenizer(folder: Path, files: set[str], *, has_own_class: bool) -> bool:
    def has(name: str) -> bool:
        if name not in files:
            return False
        with (folder / name).open("rb") as stream:
            start = stream.read(64)
        return bool(start) and b"git-lfs" not in start

    # A bare vocabulary is of use only to the class that it was written for.
    has_bare_vocabulary = has("vocab.txt") or (has("vocab.json") and has("merges.txt"))
    return has("tokenizer.json") or has("tekken.json") or (has_bare_vocabulary and not has_own_class)


def _library_modules(modules: Any) -> list[Any]:
    """Keep the steps of an embedding model that are Sentence Transformers' own, and lie in the model's folder."""
    return [
        {**_without_names(module), "type": module["type"], "path": module["path"]}
        for module in map(_object, modules)
        if re.fullmatch(r"sentence_transformers(?:\.\w+)+", str(module.get("type")))
        and re.fullmatch(r"(?:\d+_\w+)?", str(module.get("path")))
    ]


def _object(document: Any) -> Config:
    return document if isinstance(document, dict) else {}


def _update(file: Path, changes: Config) -> None:
    file.write_text(json.dumps({**json.loads(file.read_bytes()), **changes}), encoding="utf-8")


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
