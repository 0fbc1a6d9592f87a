"""A command that is about to be run here, with the files that it names."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from diagtools.facts.fact import Fact, Place
from diagtools.facts.launch import Launch
from diagtools.ingest.collect.sysfs import read
from diagtools.ingest.parse.options import read_flags
from diagtools.ingest.parse.shell import split_words
from diagtools.ingest.parse.shell_command import read_words
from diagtools.util.errors import InputError
from diagtools.util.text import code

_COMMAND = Place("the command", 0)


def read_launch(command: str | Sequence[str]) -> tuple[Launch | None, dict[str, str], list[str]]:
    """Return a command's launch, the variables that it would run with, and what could not be read."""
    words = [command] if isinstance(command, str) else list(command)
    if len(words) == 1:
        words = split_words(words[0].replace("\\\n", " "))
    if not words:
        return None, dict(os.environ), []
    launch = read_words([(word, Fact(word, _COMMAND, "user")) for word in words], _COMMAND)
    if launch is None or "sglang" in launch.command:
        raise InputError(f"{shlex.join(words[:3])} does not start vLLM: give `vllm serve ...` or `python -m vllm...`")
    if "image" in launch.settings and any(os.path.basename(word) in ("docker", "podman") for word in words):
        raise InputError("a container has packages of its own: run `diagtools check` inside it")
    # The probes run with the command's own variables, which then come back through the allow-list.
    assigned = {name: fact.value or "" for name, fact in launch.settings.items() if name.isupper()}
    settings = {name: fact for name, fact in launch.settings.items() if name not in assigned}
    warnings = []
    if path := settings.get("config", Fact(None)).value:
        try:
            settings = _from_yaml(path) | settings
        except InputError as error:
            warnings.append(f"{error}, so its settings are unknown.")
    if model := settings.get("model", Fact(None)).value:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            architecture = json.loads(read(model, "config.json") or "")["architectures"][0]
            settings["architecture"] = Fact(str(architecture), Place("config.json", 0), "measured")
    return dataclasses.replace(launch, settings=settings, whole=not warnings), {**os.environ, **assigned}, warnings


def _from_yaml(path: str) -> dict[str, Fact]:
    import yaml

    try:
        options = yaml.safe_load(read("", path) or "")
    except yaml.YAMLError:
        options = None
    if not isinstance(options, dict):
        raise InputError(f"{code(os.path.basename(path))} is not a YAML file of options that can be read")
    place = Place(os.path.basename(path), 0)
    return read_flags([(word, Fact(word, place, "user")) for word in _as_flags(options)])


def _as_flags(options: dict[Any, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value is not False:  # vLLM leaves such a flag out
            yield f"--{name}={value if isinstance(value, str) else json.dumps(value, default=str)}"
