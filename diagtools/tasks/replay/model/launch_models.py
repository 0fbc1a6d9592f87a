"""Find the files of a launch's model and of its draft: in a folder that the user gave, or on the hub."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path
from typing import Literal

from diagtools.facts.launch import flag_of
from diagtools.tasks.replay.model.published_model import published_as
from diagtools.tasks.replay.replayed_launch import DRAFT_MODELS, ReplayedLaunch
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.hub_model import CONFIGS, hub_model, is_revision, repository_of, snapshot_of
from diagtools.util.errors import InputError
from diagtools.util.text import code

_DRAFT_REVISIONS = ("speculative_config.revision", "speculative_draft_model_revision")
_GGUF = re.compile(r"(?i)\.gguf$|:(?:UD-)?(?:[IT]?Q\d\w*|B?F16|F32)$")  # a file, or `org/model:Q4_K_M`
_MODEL_HINT = "give a model folder with its config.json (`--model-dir`)"
_DRAFT_HINT = "give a folder with its config.json (`--draft-dir`)"


def checked_model_folder(model_dir: str | Path | None) -> Path | None:
    """Return the folder that `--model-dir` or `--draft-dir` names, if any. Raises InputError if it has no model."""
    if model_dir is None:
        return None
    folder = Path(model_dir).expanduser()
    if not any((folder / name).is_file() for name in CONFIGS):
        raise InputError(f"{model_dir} is not a folder with a model's config.json")
    return folder


def models_of(
    launch: ReplayedLaunch, model_dir: Path | None, draft_dir: Path | None, notes: list[str], progress: bool
) -> tuple[ReplayedLaunch, dict[str, tuple[str, Path]], str | None]:
    """Return the launch, each model's name and files by option, and why the main model's are missing if they are.

    The launch goes without speculative decoding if its draft's files are missing.
    """

    def draft_files(draft: str) -> Path:
        if draft_dir:
            return draft_dir
        if draft == name:
            return files
        if model_dir:
            raise UnavailableError("the hub is not asked when `--model-dir` is given")
        revision = next(filter(None, map(launch.options.get, _DRAFT_REVISIONS)), None)
        return _from_the_hub(draft, revision, notes, progress)

    if launch.model is None and model_dir is None:
        return launch, {}, f"the report does not name its model; {_MODEL_HINT}"
    name = launch.model or "model"
    try:
        files = model_dir or _from_the_hub(name, launch.options.get("revision"), notes, progress)
    except UnavailableError as error:
        return launch, {}, f"the files of {code(name)} are missing, since {error}; {_MODEL_HINT}"

    drafts = {option: draft for option in DRAFT_MODELS if (draft := launch.options.get(option))}
    if draft_dir and not drafts:
        notes.append("The launch names no draft model, so `--draft-dir` is not used.")
    models = {"model": (name, files)}
    for option, draft in drafts.items():
        try:
            models[option] = draft, draft_files(draft)
        except UnavailableError as error:
            why = f"the files of {code(draft)} are missing, since {error}"
            notes.append(f"Speculative decoding was left out: {why}; {_DRAFT_HINT}.")
            return _without_speculation(launch), {"model": (name, files)}, None
    return launch, models, None


def _from_the_hub(model: str, revision: str | None, notes: list[str], progress: bool) -> Path:
    if _GGUF.search(model):
        raise UnavailableError("it is a GGUF file, which has no config.json")
    repository = taken_for(model) or repository_of(model)
    if repository is None:
        raise UnavailableError("it is a folder on the reporter's machine")
    if revision and not is_revision(revision):
        notes.append(f"{code(revision)} is no revision, so the newest files of {code(model)} are used.")
        revision = None
    return hub_model(repository, snapshot_of(model) or revision, progress=progress)


def taken_for(model: str) -> str | None:
    """Return the published model that a folder is named after. A launch that names the hub's own gives None."""
    return None if "/" in (repository_of(model) or "") else published_as(model)


def who_has(model: str | None) -> Literal["hub", "folder", "reporter"]:
    """Say where the files of a launch's model are. A `folder` has a name by which a triager can find them."""
    if model and repository_of(model) and not _GGUF.search(model):
        return "hub"
    name = (model or "").rstrip("/").rpartition("/")[2]
    is_an_alias = "<" in name
    return "folder" if re.search(r"[A-Za-z]{2}[\w.-]{0,40}\d", name) and not is_an_alias else "reporter"


def without_its_draft(launch: ReplayedLaunch) -> ReplayedLaunch:
    """Return a launch that needs no second model."""
    return _without_speculation(launch) if any(map(launch.options.get, DRAFT_MODELS)) else launch


def _without_speculation(launch: ReplayedLaunch) -> ReplayedLaunch:
    kept = {key: value for key, value in launch.options.items() if not key.startswith("speculative")}
    dropped = [flag_of(key) for key in launch.options if key not in kept]
    return dataclasses.replace(launch, options=kept, ignored=(*launch.ignored, *dropped))
