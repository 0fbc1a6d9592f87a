"""Find the one start of an engine in what `check` was given: a command, a container or a manifest."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import pairwise

from diagtools.facts.fact import Fact, Place
from diagtools.ingest.parse.launch.command_words import COMMAND, Word, words_of
from diagtools.ingest.parse.launch.manifest import containers_in
from diagtools.ingest.parse.launch.shell import Command, Shell
from diagtools.ingest.parse.launch.starts import Start, StartFinder
from diagtools.ingest.parse.launch.yaml_values import documents_in
from diagtools.ingest.parse.lines.paste import undamaged
from diagtools.ingest.parse.prose.introductions import ENGINE_VARIABLE
from diagtools.ingest.read.decoding import decode
from diagtools.util.errors import InputError
from diagtools.util.text import listing

_MANIFEST_ENDINGS = (".yaml", ".yml", ".json")
_PASTED_MANIFEST = re.compile(r"(?m)^(?:apiVersion|kind|services|[ -]*image):")
_LARGEST_FILE = 20 << 20


def find_launch(texts: Sequence[str], shell_variables: Mapping[str, str]) -> Start:
    """Return the start of the engine. Raises InputError unless there is just one.

    A single text is a file's path, a manifest, or else a script for a shell.
    """
    finder = StartFinder(read_text, {name: Fact(value, COMMAND, "measured") for name, value in shell_variables.items()})
    script = texts[0] if len(texts) == 1 else None
    if script and script.endswith(".sh") and os.path.isfile(script):
        script = read_text(script)
    elif script and _names_a_manifest(script):
        return _only(_in_manifests(_read_manifests(texts), finder))
    elif script and _PASTED_MANIFEST.search(script):
        return _only(_in_manifests({COMMAND.source: script}, finder))
    commands = (
        Shell(always_exported=ENGINE_VARIABLE).run_script(undamaged(script), COMMAND)
        if script
        else [Command(words_of(texts), {})]
    )
    starts = finder.in_commands(commands)
    for command in commands:
        if paths := _applied_files(command.words):
            starts += _in_manifests(_read_manifests(paths), finder)
    if starts:
        return _only(starts)
    for container in finder.idle_containers:
        if container.image is None:
            raise InputError(f"`{container.runtime} run` names no image")
        raise InputError(
            f"what the image {container.name} starts is unknown: write the engine's command after it, such as "
            "`vllm serve ...` or `sglang serve ...`"
        )
    typed = " ".join(texts[0].split()[:3]) if len(texts) == 1 else shlex.join(texts[:3])
    raise InputError(
        f"{typed} does not start vLLM or SGLang: give `vllm serve ...`, `sglang serve ...`, their `python -m` "
        "forms, `docker run ...`, a compose file or a Kubernetes manifest"
    )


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
    if not any(word.program in ("kubectl", "oc") for word in words) or not {"apply", "create"} & set(texts):
        return []
    paths = [path for flag, path in pairwise(texts) if flag in ("-f", "--filename")]
    paths += [text.partition("=")[2] for text in texts if text.startswith(("-f=", "--filename="))]
    if not paths or any(path == "-" or "://" in path for path in paths):
        raise InputError("the manifest must be a file here: save it, and give its path")
    return paths


def _read_manifests(paths: Sequence[str]) -> dict[str, str]:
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
    return texts


def _in_manifests(texts: Mapping[str, str], finder: StartFinder) -> list[Start]:
    documents = [(Place(name, 0), one) for name, text in texts.items() for one in documents_in(name, text)]
    containers = containers_in(documents, read_text)
    if not containers:
        raise InputError(f"{listing(texts)} is not a manifest or a compose file with a container")
    if starts := finder.in_containers(containers):
        return starts
    names = listing(container.name for container in containers)
    raise InputError(f"no container starts vLLM or SGLang in its `command` or `args`; the manifest has {names}")


def _only(starts: Sequence[Start]) -> Start:
    def likeness(start: Start) -> tuple[object, ...]:
        container = start.container
        variables = {name: fact.value for name, fact in start.variables.items()}
        given = container and (container.image and container.image.text, container.gpu_count, container.gpu_name)
        shm = container and container.shm_mib.value
        return start.name, [word.text for word in start.arguments], variables, given, shm

    if all(likeness(start) == likeness(starts[0]) for start in starts):
        return starts[0]
    names = dict.fromkeys(start.container.name for start in starts if start.container)
    if len(names) > 1:
        raise InputError(
            f"{len(names)} containers start an engine, in different ways: {listing(names)}; check each alone"
        )
    raise InputError(f"the script starts an engine {len(starts)} times, in different ways; check each alone")
