"""The containers in a Kubernetes manifest."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from diagtools.facts.fact import Fact, Place
from diagtools.ingest.parse.container import Container
from diagtools.ingest.parse.shell_command import Word
from diagtools.util.errors import InputError
from diagtools.util.text import code

_WITH_A_TEMPLATE = ("Deployment", "StatefulSet", "Job", "DaemonSet", "ReplicaSet")
KINDS = ("Pod", *_WITH_A_TEMPLATE, "CronJob", "LeaderWorkerSet")
_REFERENCE = re.compile(r"\$\((\w+)\)")
_QUANTITY = re.compile(r"(?P<number>\d{1,15}(?:\.\d+)?)(?P<unit>[kKMGT]?)(?P<binary>i?)")
_LONGEST_VALUE = 100_000  # references to references could double it without end

ConfigMaps = Mapping[str, Mapping[Any, Any]]


def read_manifests(texts: Mapping[str, str]) -> list[Container]:
    """Return the containers in some YAML files, given by name. Raises InputError for a file that is not YAML.

    Of a LeaderWorkerSet it gives the leader's, unless only the workers start an engine.
    """
    objects = [(Place(name, 0), found) for name, text in texts.items() for found in _objects(name, text)]
    maps = {
        _text(_at(found, "metadata").get("name")): _at(found, "data")
        for _, found in objects
        if found.get("kind") == "ConfigMap"
    }
    return [container for place, found in objects for container in _containers(found, place, maps)]


def _objects(name: str, text: str) -> Iterator[dict[Any, Any]]:
    import yaml

    try:
        documents = list(yaml.safe_load_all(text))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        hint = "; render a Helm chart with `helm template` first" if "{{" in text else ""
        raise InputError(f"{name} is not valid YAML{where}{hint}") from error
    for document in documents:
        if isinstance(document, dict):
            yield from _items(document, "items") if document.get("kind") == "List" else [document]


def _at(node: Mapping[Any, Any], *keys: str) -> dict[Any, Any]:
    """Return the mapping at a path of keys, or an empty one if anything else is there."""
    for key in keys:
        inner = node.get(key)
        node = inner if isinstance(inner, dict) else {}
    return dict(node)


def _items(node: Mapping[Any, Any], key: str) -> list[dict[Any, Any]]:
    items = node.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else ""


def _containers(found: dict[Any, Any], place: Place, maps: ConfigMaps) -> list[Container]:
    kind = _text(found.get("kind"))
    owner = f"{kind}/{_text(_at(found, 'metadata').get('name'))}"

    def in_pod(pod: dict[Any, Any], pods: int = 1, **provided: str) -> list[Container]:
        known = {name: Fact(value, place, "inferred", f"the {kind} sets it") for name, value in provided.items()}
        return [_container(spec, pod, owner, place, maps, known, pods) for spec in _items(pod, "containers")]

    if kind == "Pod":
        return in_pod(_at(found, "spec"))
    if kind in _WITH_A_TEMPLATE:
        return in_pod(_at(found, "spec", "template", "spec"))
    if kind == "CronJob":
        return in_pod(_at(found, "spec", "jobTemplate", "spec", "template", "spec"))
    if kind != "LeaderWorkerSet":
        return []
    group = _at(found, "spec", "leaderWorkerTemplate")
    size = Fact(_text(group.get("size"))).number or 1
    leaders = in_pod(_at(group, "leaderTemplate", "spec"), size, LWS_GROUP_SIZE=str(size), LWS_WORKER_INDEX="0")
    if any(container.commands() for container in leaders):
        return leaders
    return in_pod(_at(group, "workerTemplate", "spec"), size, LWS_GROUP_SIZE=str(size))


def _container(
    spec: dict[Any, Any],
    pod: dict[Any, Any],
    owner: str,
    place: Place,
    maps: ConfigMaps,
    provided: Mapping[str, Fact],
    pods: int,
) -> Container:
    name = f"{owner}/{_text(spec.get('name'))}"
    variables, unread = _variables(spec, place, maps, provided)
    resources = {**_at(spec, "resources", "requests"), **_at(spec, "resources", "limits")}
    # The label has dashes for the spaces in a GPU's name.
    product = _text(_at(pod, "nodeSelector").get("nvidia.com/gpu.product")).replace("-", " ")
    return Container(
        runtime="kubernetes",
        name=name,
        place=place,
        image=_text(spec.get("image")),
        entry_point=_words(spec, "command", name, place, variables) or None,
        arguments=_words(spec, "args", name, place, variables),
        variables=variables,
        unread=unread,
        asks_for_gpus=any("/" in _text(key) for key in resources) or "resourceClaims" in pod,
        gpu_count=Fact(_text(resources.get("nvidia.com/gpu"))).number or None,
        gpu_name=product or None,
        pods=pods,
        shm_mib=_shm_mib(spec, pod, place),
    )


def _words(spec: dict[Any, Any], key: str, name: str, place: Place, variables: Mapping[str, Fact]) -> tuple[Word, ...]:
    items: Sequence[Any] = spec.get(key) or []
    if not isinstance(items, list) or any(isinstance(item, dict | list) for item in items):
        raise InputError(f"`{key}` of {name} is not a list of strings; put JSON in quotes")
    return tuple(_substituted(_text(item), place, variables) for item in items)


def _substituted(text: str, place: Place, variables: Mapping[str, Fact]) -> Word:
    """Replace each `$(NAME)` as Kubernetes does. One whose value is not shown stays, and makes the word unknown."""

    def value(reference: re.Match[str]) -> str:
        known = variables.get(reference[1])
        return reference[0] if known is None or known.value is None else known.value

    replaced = _REFERENCE.sub(value, text)
    if len(replaced) > _LONGEST_VALUE:
        replaced = text
    if _REFERENCE.search(replaced):
        return replaced, Fact(None, place, note=f"it is {code(text, 80)}, whose value is not shown")
    return replaced, Fact(replaced, place, "user")


def _variables(
    spec: dict[Any, Any], place: Place, maps: ConfigMaps, provided: Mapping[str, Fact]
) -> tuple[dict[str, Fact], tuple[str, ...]]:
    variables, unread = dict(provided), []
    for source in _items(spec, "envFrom"):
        name = _text(_at(source, "configMapRef").get("name"))
        if name not in maps:
            unread.append(name or _text(_at(source, "secretRef").get("name")))
        for key, value in maps.get(name, {}).items():
            variables[_text(source.get("prefix")) + _text(key)] = Fact(_text(value), place, "user")
    for entry in _items(spec, "env"):
        reference = _at(entry, "valueFrom", "configMapKeyRef")
        mapped = maps.get(_text(reference.get("name")), {}).get(_text(reference.get("key")))
        if mapped is not None:
            fact = Fact(_text(mapped), place, "user")
        elif "valueFrom" in entry:
            fact = Fact(None, place, note="the cluster gives its value")
        else:
            fact = _substituted(_text(entry.get("value")), place, variables)[1]
        variables[_text(entry.get("name"))] = fact
    return variables, tuple(unread)


def _shm_mib(spec: dict[Any, Any], pod: dict[Any, Any], place: Place) -> Fact:
    mounts = _items(spec, "volumeMounts")
    names = [_text(mount.get("name")) for mount in mounts if _text(mount.get("mountPath")).rstrip("/") == "/dev/shm"]
    if not names and pod.get("hostIPC") is not True:
        return Fact(None, note="the manifest does not set it", gap="absent")
    for volume in _items(pod, "volumes"):
        size = _QUANTITY.fullmatch(_text(_at(volume, "emptyDir").get("sizeLimit")))
        if size and _text(volume.get("name")) in names:
            unit = (1024 if size["binary"] else 1000) ** " KMGT".index(size["unit"].upper() or " ")
            return Fact(str(int(float(size["number"]) * unit) >> 20), place, "user")
    return Fact(None, note="the manifest does not give its size")
