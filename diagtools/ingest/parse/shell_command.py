"""The settings in one shell command that starts vLLM or SGLang."""

from __future__ import annotations

import re
from itertools import pairwise

from diagtools.engines.registry import ANY_SERVER, SERVERS
from diagtools.facts.fact import Fact, Place
from diagtools.facts.launch import Launch
from diagtools.ingest.parse.options import read_flags
from diagtools.ingest.parse.shell import Shell, assignment, split_words

_LAUNCHES = "|".join(server.launch_pattern for server in SERVERS.values())
ENGINE_COMMAND = re.compile(rf"(?<![\w-])(?:{_LAUNCHES}|(?:docker|podman)\s+run)(?![\w-])")
_OFFICIAL_IMAGES = "|".join(server.image for server in SERVERS.values())
_IMAGE = re.compile(
    rf"""(?:[\w.:-]+/)*                                           # a registry, an owner
         (?: (?:{ANY_SERVER})[\w-]* (?: :[\w.-]+ | @sha256:\w+ )  # anyone's, if it has a tag: my/vllm-cuda:1.0
           | vllm/vllm[\w-]* | {_OFFICIAL_IMAGES} )""",
    re.VERBOSE,
)
# The name under which a launch keeps its container's tag.
IMAGE = "image"

Word = tuple[str, Fact]


def read_command(parts: list[tuple[str, Place]], shell: Shell) -> Launch | None:
    """Return the launch that a shell command makes, or None if it starts no engine.

    `parts` are the command's lines with their places, so that each setting is cited at its own line.

    >>> command = "docker run -e NCCL_DEBUG=INFO my/vllm-cuda:1.0 --model org/m"
    >>> launch = read_command([(command, Place("report", 1))], Shell())
    >>> {name: fact.value for name, fact in launch.settings.items()}
    {'NCCL_DEBUG': 'INFO', 'image': 'my/vllm-cuda:1.0', 'model': 'org/m'}
    """
    return read_words(_words(parts, shell), parts[0][1])


def read_words(words: list[Word], place: Place) -> Launch | None:
    """Return the launch for a command that is already split into words, or None if it starts no engine."""
    texts = [text for text, _ in words]
    start, name = _engine_arguments(texts)
    if name is None:
        return None
    settings: dict[str, Fact] = {}
    for previous, (text, word) in zip(["", *texts], words[:start], strict=False):
        if variable := assignment(text.removeprefix("--env=")):
            if not previous.startswith("-") or previous in ("-e", "--env"):
                value = None if word.value is None else word.value.removeprefix("--env=").partition("=")[2]
                settings[variable[0]] = Fact(value, word.place, word.origin, word.note)
        elif _IMAGE.fullmatch(text):
            settings[IMAGE] = word
    end = next((i for i in range(start, len(texts)) if re.match(r"\d?[|&;<>]", texts[i])), len(texts))
    return Launch(name, {**settings, **read_flags(words[start:end])}, place)


def _engine_arguments(texts: list[str]) -> tuple[int, str | None]:
    for position, (text, following) in enumerate(pairwise(texts)):
        server = SERVERS.get(text.rpartition("/")[2])
        if server and following in server.subcommands:
            length = 3 if following == "bench" else 2  # `vllm bench latency`
            return position + length, " ".join([server.name, *texts[position + 1 : position + length]])
        if text == "-m" and ENGINE_COMMAND.fullmatch(f"-m {following}"):
            return position + 2, f"python -m {following}"
    image = next((position for position, text in enumerate(texts) if _IMAGE.fullmatch(text)), None)
    return (0, None) if image is None else (image + 1, "docker run")


def _words(parts: list[tuple[str, Place]], shell: Shell) -> list[Word]:
    words: list[Word] = []
    pending = ""
    for position, (text, place) in enumerate(parts):
        pending += text + " "
        # A quoted value, often JSON, may span lines.
        if pending.count("'") % 2 and position < len(parts) - 1:
            continue
        for raw in split_words(pending):
            word = shell.expand(raw, place)
            # An unquoted variable, or the script of `bash -c`, may contain several words.
            if word.value and (ENGINE_COMMAND.search(word.value) or (raw[0] == "$" and word.value[0] == "-")):
                words += [(piece, Fact(piece, place, word.origin, word.note)) for piece in split_words(word.value)]
            else:
                words.append((raw if word.value is None else word.value, word))
        pending = ""
    return words
