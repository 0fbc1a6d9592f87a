"""Find the one start of an engine in what `check` was given: a command, a container or a manifest."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from itertools import pairwise

from diagtools.facts.fact import Fact
from diagtools.ingest.parse.container import Container
from diagtools.ingest.parse.docker_run import read_docker_run
from diagtools.ingest.parse.manifest import KINDS, read_manifests
from diagtools.ingest.parse.shell_command import Word
from diagtools.ingest.parse.typed_command import (
    COMMAND,
    TypedCommand,
    engine_commands,
    program,
    simple_commands,
    words_of,
)
from diagtools.ingest.read.decoding import decode
from diagtools.util.errors import InputError
from diagtools.util.text import listing

_MANIFEST_ENDINGS = (".yaml", ".yml", ".json")
_LARGEST_FILE = 20 << 20

Start = tuple[TypedCommand, Container | None]


def find_launch(texts: Sequence[str], shell_variables: Mapping[str, str]) -> Start:
    """Return the engine's command, and its container if it has one. Raises InputError unless there is just one.

    A single text is a manifest's path, or else a line for a shell.
    """
    if len(texts) == 1 and _names_a_manifest(texts[0]):
        return _only(_in_manifests(texts))
    words = words_of(["sh", "-c", *texts] if len(texts) == 1 else texts)
    inherited = {name: Fact(value, COMMAND, "measured") for name, value in shell_variables.items()}
    starts: list[Start] = []
    for command, variables in simple_commands(words, {}):
        if paths := _applied_files(command):
            starts += _in_manifests(paths)
        elif container := read_docker_run(command, inherited | variables, read_text):
            starts += _in_docker(container)
        else:
            starts += [(found, None) for found in engine_commands(command, variables)]
    if not starts:
        typed = " ".join(texts[0].split()[:3]) if len(texts) == 1 else shlex.join(texts[:3])
        raise InputError(
            f"{typed} does not start vLLM or SGLang: give `vllm serve ...`, `sglang serve ...`, their `python -m` "
            "forms, `docker run ...` or a Kubernetes manifest"
        )
    return _only(starts)


def read_text(path: str) -> str | None:
    """Return the text of a small file, or None if it cannot be read."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return decode(file.read(_LARGEST_FILE))
    except (OSError, ValueError):
        return None


def _names_a_manifest(text: str) -> bool:
    if os.path.exists(text):
        return True
    return text.endswith(_MANIFEST_ENDINGS) and len(text.split()) == 1


def _applied_files(words: Sequence[Word]) -> list[str]:
    """Return the files of `kubectl apply -f FILE`, or none for any other command."""
    texts = [text for text, _ in words]
    if not any(program(word) in ("kubectl", "oc") for word in words) or not {"apply", "create"} & set(texts):
        return []
    paths = [path for flag, path in pairwise(texts) if flag in ("-f", "--filename")]
    paths += [text.partition("=")[2] for text in texts if text.startswith(("-f=", "--filename="))]
    if not paths or any(path == "-" or "://" in path for path in paths):
        raise InputError("the manifest must be a file here: save it, and give its path")
    return paths


def _in_manifests(paths: Sequence[str]) -> list[Start]:
    texts: dict[str, str] = {}
    for path in paths:
        files = [path]
        if os.path.isdir(path):
            files = [os.path.join(path, name) for name in sorted(os.listdir(path)) if name.endswith(_MANIFEST_ENDINGS)]
        for file in files:
            if (text := read_text(file)) is None:
                raise InputError(f"the manifest {file} cannot be read")
            name = os.path.basename(file)
            texts[file if name in texts else name] = text
    containers = read_manifests(texts)
    if not containers:
        raise InputError(f"{listing(paths)} is not a manifest of a {listing(KINDS, 'or')} with a container")
    starts: list[Start] = [(command, container) for container in containers for command in container.commands()]
    if not starts:
        names = listing(container.name for container in containers)
        raise InputError(f"no container starts vLLM or SGLang in its `command` or `args`; the manifest has {names}")
    return starts


def _in_docker(container: Container) -> list[Start]:
    if commands := container.commands():
        return [(command, container) for command in commands]
    raise InputError(
        f"what the image {container.image} starts is unknown: write the engine's command after it, such as "
        "`vllm serve ...` or `sglang serve ...`"
    )


def _only(starts: Sequence[Start]) -> Start:
    def likeness(start: Start) -> tuple[object, ...]:
        command, container = start
        variables = {name: fact.value for name, fact in command.variables.items()}
        given = container and (container.image, container.gpu_count, container.gpu_name, container.shm_mib.value)
        return command.name, [text for text, _ in command.arguments], variables, given

    if all(likeness(start) == likeness(starts[0]) for start in starts):
        return starts[0]
    names = dict.fromkeys(container.name for _, container in starts if container)
    if len(names) > 1:
        raise InputError(
            f"{len(names)} containers start an engine, in different ways: {listing(names)}; check each alone"
        )
    raise InputError(f"the script starts an engine {len(starts)} times, in different ways; check each alone")
