"""The container of a service in a compose file, by way of the `docker run` options that its keys stand for."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Callable
from typing import Any

from diagtools.facts.fact import Place
from diagtools.ingest.parse.launch.command_words import Word, unknown_word, word_of
from diagtools.ingest.parse.launch.container import Container
from diagtools.ingest.parse.launch.docker_run import container_from
from diagtools.ingest.parse.launch.yaml_values import Node, as_text, mapping_at, mappings_in, texts_in
from diagtools.util.errors import InputError
from diagtools.util.lazy_pattern import lazy_pattern

_OPTIONS = {
    **{"environment": "--env", "env_file": "--env-file", "volumes": "--volume", "devices": "--device"},
    **{"shm_size": "--shm-size", "ipc": "--ipc", "runtime": "--runtime", "gpus": "--gpus", "tmpfs": "--tmpfs"},
}
_REFERENCE = lazy_pattern(r"\$\{[^}]*\}|\$\w+")


def is_a_service(node: Node) -> bool:
    """Return whether a mapping has keys that a container of Kubernetes cannot have."""
    return any(key in node for key in (*_OPTIONS, "entrypoint", "deploy")) or isinstance(node.get("command"), str)


def service_container(name: str, service: Node, place: Place, read_file: Callable[[str], str | None]) -> Container:
    """Return a service's container. Raises InputError if its command cannot be split into words."""
    options = {
        option: [_word(text, place) for text in _values(service[key])]
        for key, option in _OPTIONS.items()
        if key in service
    }
    reserved = mappings_in(mapping_at(service, "deploy", "resources", "reservations"), "devices")
    for request in (*reserved, *mappings_in(service, "gpus")):
        named = ",".join(_values(request.get("device_ids")))
        options["--gpus"] = [_word(f"device={named}" if named else as_text(request.get("count")) or "all", place)]
    image = _word(as_text(service["image"]), place) if "image" in service else None
    container = container_from("docker", options, image, _words(service, "command", name, place), place, {}, read_file)
    entry_point = _words(service, "entrypoint", name, place) if "entrypoint" in service else None
    return dataclasses.replace(container, name=name, entry_point=entry_point)


def _values(node: Any) -> list[str]:
    if isinstance(node, dict):
        return [as_text(key) if value is None else f"{as_text(key)}={as_text(value)}" for key, value in node.items()]
    items = node if isinstance(node, list) else [node]
    return [text for text in map(as_text, items) if text]


def _words(service: Node, key: str, name: str, place: Place) -> tuple[Word, ...]:
    """Compose splits a string as a shell would, and gives it to no shell."""
    if not isinstance(service.get(key), str):
        return tuple(_word(text, place) for text in texts_in(service, key, name))
    try:
        return tuple(_word(text, place) for text in shlex.split(re.sub(r"(?<!\S)\\\s", " ", service[key])))
    except ValueError as error:
        raise InputError(f"`{key}` of {name} has a quote that is not closed") from error


def _word(text: str, place: Place) -> Word:
    """Compose fills in `${NAME}` from the caller's shell, and leaves `$$` to the container as `$`."""
    reference, text = _REFERENCE.search(text.replace("$$", "")), text.replace("$$", "$")
    return unknown_word(text, reference[0], place) if reference else word_of(text, place)
