"""A command that is about to be run, with the files that it names."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from diagtools.facts.fact import UNKNOWN, Fact, Place
from diagtools.facts.launch import Launch, is_variable
from diagtools.ingest.collect.find_launch import find_launch, read_text
from diagtools.ingest.collect.launch_machine import as_given
from diagtools.ingest.collect.variables import allowed_variables
from diagtools.ingest.parse.launch.command_words import Word, words_of
from diagtools.ingest.parse.launch.container import Container
from diagtools.util.errors import InputError
from diagtools.util.text import code, listing


@dataclass(frozen=True)
class PendingLaunch:
    """What a command says of a launch. With no command, everything is empty."""

    launch: Launch | None = None
    engine: str | None = None
    container: Container | None = None
    variables: dict[str, str] = field(default_factory=dict)  # all that the command sets, secrets too
    model_dir: str | None = None  # the folder here that holds the model's JSON files
    warnings: tuple[str, ...] = ()


def read_launch(
    command: str | Sequence[str], shell_variables: Mapping[str, str], model_dir: str | None = None
) -> PendingLaunch:
    """Read a command or a manifest, and the files that it names. Raises InputError if it has not just one launch."""
    if model_dir is not None and not os.path.isdir(model_dir):
        raise InputError(f"the model's folder {model_dir} does not exist")
    texts = [command] if isinstance(command, str) else list(command)
    if not "".join(texts).strip():
        return PendingLaunch(model_dir=model_dir)
    start = find_launch(texts, shell_variables)
    launch, container, warnings = start.launch(), start.container, []
    if "config" in launch.settings:
        try:
            launch = start.launch(_from_yaml(launch.settings["config"].value, container))
        except InputError as error:
            warnings.append(f"{error}, so its settings are unknown.")
    if container and container.unread:
        warnings.append(f"The variables from {listing(code(name, 60) for name in container.unread)} are unknown.")
    is_whole = not (launch.unread or warnings)
    settings = _shown(start.variables) | {name: fact for name, fact in launch.settings.items() if not is_variable(name)}
    folder = model_dir or _local_folder(settings.get("model", UNKNOWN).value, container)
    if folder and (architecture := _architecture(folder)):
        settings["architecture"] = Fact(architecture, Place("config.json", 0), "measured")
    elif model_dir:
        warnings.append("The model's folder has no `config.json` that names an architecture.")
    launch = dataclasses.replace(launch, settings=as_given(settings), whole=is_whole)
    variables = {name: fact.value for name, fact in start.variables.items() if fact.value is not None}
    return PendingLaunch(launch, start.engine, container, variables, folder, tuple(warnings))


def _shown(variables: Mapping[str, Fact]) -> dict[str, Fact]:
    """Return those of a command's variables that a report may show."""
    shown = {}
    for name, allowed in allowed_variables({name: fact.value or "" for name, fact in variables.items()}).items():
        fact = variables[name]
        shown[name] = fact if fact.value is None else Fact(allowed.value, fact.place, fact.origin, fact.note)
    return shown


def _here(path: str | None, container: Container | None) -> str | None:
    """A path in a container means nothing on this machine, unless it is mounted from here."""
    if path and container:
        path = container.host_path(path)
    return os.path.expanduser(path) if path else None


def _local_folder(model: str | None, container: Container | None) -> str | None:
    path = _here(model, container)
    return path if path and os.path.isdir(path) else None


def _architecture(folder: str) -> str | None:
    """Raises InputError for a damaged file: the engine would fail on it, and a guess from the name would hide that."""
    path = os.path.join(folder, "config.json")
    if not os.path.lexists(path):
        return None
    try:
        config = json.loads(read_text(path) or "")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a model's configuration")
    named = config.get("architectures")
    return str(named[0]) if isinstance(named, list) and named else None


def _from_yaml(path: str | None, container: Container | None) -> list[Word]:
    import yaml

    name = os.path.basename(path or "--config")
    here = _here(path, container)
    if here is None:
        raise InputError(f"{code(name)} is not a file on this machine")
    try:
        options = yaml.safe_load(read_text(here) or "")
    except yaml.YAMLError:
        options = None
    if not isinstance(options, dict):
        raise InputError(f"{code(name)} is not a YAML file of options that can be read")
    return words_of(_as_flags(options), Place(name, 0))


def _as_flags(options: dict[Any, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value is not False:  # the engines leave such a flag out
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            yield f"--{str(name).replace('_', '-')}={text}"
