"""The container that `docker run` or `podman run` would start."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence

from diagtools.facts.fact import Fact, Place
from diagtools.facts.system import index_list
from diagtools.ingest.parse.launch.command_words import COMMAND, CONTAINER_COMMAND, Word, words_of
from diagtools.ingest.parse.launch.container import Container
from diagtools.util.lazy_pattern import lazy_pattern

# Every other option takes a value. They must be told apart to find the image.
_SWITCHES = (
    *("--detach", "--interactive", "--tty", "--rm", "--init", "--privileged", "--read-only", "--publish-all"),
    *("--quiet", "--no-healthcheck", "--oom-kill-disable", "--sig-proxy", "--disable-content-trust"),
    *("--use-api-socket", "--replace", "--rmi", "--no-hosts", "--no-hostname", "--env-host", "--http-proxy"),
    *("--read-only-tmpfs", "--tls-verify", "--passwd", "--unsetenv-all"),
)
_SHORT_OPTIONS = lazy_pattern(r"-[ditPq]*(?P<letter>[A-Za-z])?=?(?P<value>.*)", re.DOTALL)  # -it, -eA=1, -dp
_LONG_NAMES = {"e": "--env", "v": "--volume"}
_SIZE = lazy_pattern(r"(?P<number>\d{1,15}(?:\.\d+)?) ?(?P<unit>[kmgt]?)i?b?", re.IGNORECASE)

_NOT_SHOWN = "not shown"  # the key for words that may hold any options
_DOCKERS_OWN = lazy_pattern(r"-[devpit]+$|--(?:gpus|ipc|env|shm-size|rm|name|net|volume|entrypoint|runtime)")
_IMAGE = lazy_pattern(r"[\w.:-]+(?:/[\w.-]+)*:[\w.-]+|[\w.-]+(?:/[\w.-]+)+")

Options = dict[str, list[Word]]


def read_docker_run(
    words: Sequence[Word], start: int, shell_variables: Mapping[str, Fact], read_file: Callable[[str], str | None]
) -> Container | None:
    """Return the container of the `docker run` or `podman run` at a position, or None if another word is there.

    `shell_variables` are those that `-e NAME` passes on, and `read_file` reads an `--env-file`.

    >>> container = read_docker_run(words_of("docker run -it --gpus 2 org/image:1 -tp 2".split()), 0, {}, str)
    >>> container.image.text, container.gpu_count, [text for text, _ in container.arguments]
    ('org/image:1', 2, ['-tp', '2'])
    """
    first = words[start]
    command = CONTAINER_COMMAND.match(" ".join([first.program, *(word.text for word in words[start + 1 : start + 3])]))
    if command is None:
        return None
    options, rest = _options(words[start + len(command[0].split()) :])
    runtime = "podman" if first.program == "podman" else "docker"
    place = first.fact.place or COMMAND
    return container_from(runtime, options, rest[0] if rest else None, rest[1:], place, shell_variables, read_file)


def container_from(
    runtime: str,
    options: Options,
    image: Word | None,
    arguments: Sequence[Word],
    place: Place,
    shell_variables: Mapping[str, Fact],
    read_file: Callable[[str], str | None],
) -> Container:
    """Return the container that these options of `docker run` make."""
    variables, unread = _variables(options, shell_variables, read_file, place)
    count, indices = _gpus(options, variables)
    return Container(
        runtime=runtime,
        name=image.text if image else "",
        place=place,
        image=image,
        entry_point=_entry_point(options, place),
        arguments=tuple(arguments),
        variables=variables,
        unread=(*unread, *_values(options, _NOT_SHOWN)),
        asks_for_gpus=any(name in options for name in ("--gpus", "--device", "--runtime", _NOT_SHOWN)) or bool(count),
        gpu_count=count or None,
        gpu_indices=indices,
        shm_mib=_shm_mib(options),
        shares_shm=_last(options, "--ipc") == "host" or _mounts(options).get("/dev/shm") == "/dev/shm",
        mounts=_mounts(options),
    )


def _options(words: Sequence[Word]) -> tuple[Options, Sequence[Word]]:
    """Return the values of each option, and the words from the image on."""
    options: Options = {}
    position = 0
    while position < len(words):
        word = words[position]
        if not word.text.startswith("-"):
            if word.is_known or not _stands_for_options(word, words[position + 1 : position + 2]):
                break
            options.setdefault(_NOT_SHOWN, []).append(word)
            position += 1
            continue
        position += 1
        name, equals, value = word.text.partition("=")
        if not word.text.startswith("--") and (short := _SHORT_OPTIONS.fullmatch(word.text)):
            if not short["letter"]:
                continue
            name = _LONG_NAMES.get(short["letter"], short["letter"])
            value = short["value"]
            equals = "=" if value else ""
        if equals:
            options.setdefault(name, []).append(word.part(value))
        elif name not in (*_SWITCHES, "--") and position < len(words) and not words[position].text.startswith("--"):
            options.setdefault(name, []).append(words[position])
            position += 1
    return options, words[position:]


def _stands_for_options(unknown: Word, following: Sequence[Word]) -> bool:
    """Tell `docker run $DOCKER_ARGS org/image:1` from `docker run $IMAGE org/model`."""
    if not following or re.search("(?i)image|img|[/:]", unknown.text):
        return False
    text = following[0].text
    return bool(not following[0].is_known or _IMAGE.fullmatch(text) or _DOCKERS_OWN.match(text))


def _values(options: Options, name: str) -> list[str]:
    return [text for text, _ in options.get(name, ())]


def _last(options: Options, name: str) -> str | None:
    return next(reversed(_values(options, name)), None)


def _entry_point(options: Options, place: Place) -> tuple[Word, ...] | None:
    text = _last(options, "--entrypoint")
    if text is None:
        return None
    try:
        listed = json.loads(text)  # podman takes a list
    except ValueError:
        listed = None
    return tuple(words_of(map(str, listed) if isinstance(listed, list) else text.split(), place))


def _variables(
    options: Options, shell_variables: Mapping[str, Fact], read_file: Callable[[str], str | None], place: Place
) -> tuple[dict[str, Fact], tuple[str, ...]]:
    entries: list[Word] = []
    unread = []
    for path in _values(options, "--env-file"):
        if (text := read_file(path)) is None:
            unread.append(path.rpartition("/")[2])
        lines = (line.strip() for line in (text or "").splitlines())
        entries += words_of((line for line in lines if line and not line.startswith("#")), place)
    variables = {}
    for word in (*entries, *options.get("--env", ())):
        name, equals, value = word.text.partition("=")
        if not equals:
            variables[name] = shell_variables.get(name, Fact(None, place, note="the caller's shell gives its value"))
        else:
            variables[name] = word.part(value).fact
    return variables, tuple(unread)


def _gpus(options: Options, variables: Mapping[str, Fact]) -> tuple[int | None, tuple[int, ...] | None]:
    """Return how many GPUs the container asks for, and their indices if it names them so."""
    request = (_last(options, "--gpus") or "").replace('"', "").replace("'", "")
    if counted := re.search(r"(?:^|\bcount=)(\d{1,3})(?:,[a-z]|$)", request):
        return int(counted[1]), None
    prefix = "nvidia.com/gpu="
    devices = [device.removeprefix(prefix) for device in _values(options, "--device") if device.startswith(prefix)]
    if named := re.search(r"\bdevice=(.+?)(?:,\w+=|$)", request):
        devices = named[1].split(",")
    elif not request and not devices and "NVIDIA_VISIBLE_DEVICES" in variables:
        devices = (variables["NVIDIA_VISIBLE_DEVICES"].value or "").split(",")
    if not devices or not all(re.fullmatch(r"\d+(?::\d+)?|(?:GPU|MIG)-.+", device) for device in devices):
        return None, None
    return len(devices), index_list(",".join(devices))


def _shm_mib(options: Options) -> Fact:
    text = _last(options, "--shm-size")
    if size := _SIZE.fullmatch(text or ""):
        power = " kmgt".index(size["unit"].lower() or " ")
        return Fact(str(int(float(size["number"]) * 1024**power) >> 20), options["--shm-size"][-1].fact.place)
    may_set_it = any(name in options for name in ("--shm-size", "--ipc", "--tmpfs", _NOT_SHOWN))
    if not may_set_it and "/dev/shm" not in _mounts(options):
        return Fact(None, note="the command does not set it", gap="absent")
    return Fact(None, note="the command does not give its size")


def _mounts(options: Options) -> dict[str, str]:
    mounts = {}
    for volume in _values(options, "--volume"):
        source, _, rest = volume.partition(":")
        if rest and source.startswith(("/", ".", "~")):  # else it names a volume
            mounts[rest.partition(":")[0]] = source
    for mount in _values(options, "--mount"):
        fields = dict(field.partition("=")[::2] for field in mount.split(","))
        source = fields.get("source") or fields.get("src") or ""
        target = fields.get("target") or fields.get("destination") or fields.get("dst")
        if fields.get("type") == "bind" and source and target:
            mounts[target] = source
    return mounts
