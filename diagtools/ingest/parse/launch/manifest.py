"""The containers in a Kubernetes manifest, a compose file, or a part of either."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from diagtools.facts.fact import Fact, Place
from diagtools.ingest.parse.launch.command_words import Word, unknown_word, word_of
from diagtools.ingest.parse.launch.compose import is_a_service, service_container
from diagtools.ingest.parse.launch.container import Container
from diagtools.ingest.parse.launch.yaml_values import Node, as_text, mapping_at, mappings_in, texts_in
from diagtools.util.lazy_pattern import lazy_pattern

_REFERENCE = lazy_pattern(r"\$\((\w+)\)")
_QUANTITY = lazy_pattern(r"(?P<number>\d{1,15}(?:\.\d+)?)(?P<unit>[kKMGT]?)(?P<binary>i?)")
_LONGEST_VALUE = 100_000  # references to references could double it without end

ConfigMaps = Mapping[str, Node]


def containers_in(
    documents: list[tuple[Place, Any]], read_file: Callable[[str], str | None] = lambda path: None
) -> list[Container]:
    """Return the containers of some YAML documents, of whatever kind. Raises InputError for a damaged command."""
    maps = {
        as_text(mapping_at(node, "metadata").get("name")): mapping_at(node, "data")
        for _, document in documents
        for node, _ in _mappings(document)
        if node.get("kind") == "ConfigMap"
    }
    containers = []
    for place, document in documents:
        for node, above in _mappings(document):
            key, parent = above[-1] if above else ("", {})
            if not ("command" in node or "args" in node or "entrypoint" in node or as_text(node.get("image"))):
                continue
            if key == "initContainers" or any(name == "exec" for name, _ in above):  # a probe's or a hook's command
                continue
            is_of_kubernetes = key == "containers" or any("kind" in holder for _, holder in above)
            if not is_of_kubernetes and (is_a_service(node) or (len(above) > 1 and above[-2][0] == "services")):
                containers.append(service_container(key or "the service", node, place, read_file))
            else:
                containers.append(_container(node, parent if key == "containers" else {}, above, place, maps))
    return containers


Above = tuple[tuple[str, Node], ...]  # from the outermost: each key on the way, with the mapping that has it


def _mappings(document: Any) -> Iterator[tuple[Node, Above]]:
    """Yield each mapping once, however many aliases name it."""
    seen: set[int] = set()
    waiting: list[tuple[Any, Above]] = [(document, ())]
    while waiting:
        node, above = waiting.pop()
        if not isinstance(node, dict | list) or id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, list):
            waiting += [(item, above) for item in reversed(node)]
            continue
        yield node, above
        keys = [key for key in reversed(node) if not as_text(key).startswith("x-")]  # compose's templates
        waiting += [(node[key], (*above, (as_text(key), node))) for key in keys]


def _container(spec: Node, pod: Node, above: Above, place: Place, maps: ConfigMaps) -> Container:
    owner = next((holder for _, holder in reversed(above) if "kind" in holder), {})
    names = (owner.get("kind"), mapping_at(owner, "metadata").get("name"), spec.get("name"))
    name = "/".join(filter(None, map(as_text, names))) or "the container"
    pods, provided, is_a_worker = 1, {}, False
    for key, group in above:
        if key in ("leaderTemplate", "workerTemplate"):
            pods = Fact(as_text(group.get("size"))).number or 1
            is_a_worker = key == "workerTemplate"
            provided = {"LWS_GROUP_SIZE": str(pods), **({} if is_a_worker else {"LWS_WORKER_INDEX": "0"})}
    known = {key: Fact(value, place, "inferred", "the LeaderWorkerSet sets it") for key, value in provided.items()}
    # Dynamo has these beside the pod, for one service or for all.
    inherited = [entry for _, holder in above for entry in mappings_in(holder, "envs")]
    service = next((holder for key, holder in above if key == "extraPodSpec"), {})
    spec = {"resources": service.get("resources"), **spec, "env": [*inherited, *mappings_in(spec, "env")]}
    variables, unread = _variables(spec, place, maps, known)
    resources = {**mapping_at(spec, "resources", "requests"), **mapping_at(spec, "resources", "limits")}
    # The label has dashes for the spaces in a GPU's name.
    product = as_text(mapping_at(pod, "nodeSelector").get("nvidia.com/gpu.product")).replace("-", " ")
    return Container(
        runtime="kubernetes",
        name=name,
        place=place,
        image=word_of(as_text(spec["image"]), place) if "image" in spec else None,
        entry_point=_words(spec, "command", name, place, variables) or None,
        arguments=_words(spec, "args", name, place, variables),
        variables=variables,
        unread=unread,
        asks_for_gpus=any("/" in as_text(key) or key == "gpu" for key in resources) or "resourceClaims" in pod,
        gpu_count=Fact(as_text(resources.get("nvidia.com/gpu", resources.get("gpu")))).number or None,
        gpu_name=product or None,
        pods=pods,
        is_a_worker=is_a_worker,
        shm_mib=_shm_mib(spec, pod, place),
    )


def _words(spec: Node, key: str, name: str, place: Place, variables: Mapping[str, Fact]) -> tuple[Word, ...]:
    return tuple(_substituted(text, place, variables) for text in texts_in(spec, key, name))


def _substituted(text: str, place: Place, variables: Mapping[str, Fact]) -> Word:
    """Replace each `$(NAME)` as Kubernetes does. One whose value is not shown stays, and makes the word unknown."""

    def value(reference: re.Match[str]) -> str:
        known = variables.get(reference[1])
        return reference[0] if known is None or known.value is None else known.value

    replaced = _REFERENCE.sub(value, text)
    if len(replaced) > _LONGEST_VALUE:
        replaced = text
    if unknown := _REFERENCE.search(replaced):
        return unknown_word(replaced, unknown[0], place)
    return word_of(replaced, place)


def _variables(
    spec: Node, place: Place, maps: ConfigMaps, provided: Mapping[str, Fact]
) -> tuple[dict[str, Fact], tuple[str, ...]]:
    variables, unread = dict(provided), []
    for source in mappings_in(spec, "envFrom"):
        name = as_text(mapping_at(source, "configMapRef").get("name"))
        if name not in maps:
            unread.append(name or as_text(mapping_at(source, "secretRef").get("name")))
        for key, value in maps.get(name, {}).items():
            variables[as_text(source.get("prefix")) + as_text(key)] = Fact(as_text(value), place)
    for entry in mappings_in(spec, "env"):
        reference = mapping_at(entry, "valueFrom", "configMapKeyRef")
        mapped = maps.get(as_text(reference.get("name")), {}).get(as_text(reference.get("key")))
        if mapped is not None:
            fact = Fact(as_text(mapped), place)
        elif "valueFrom" in entry:
            fact = Fact(None, place, note="the cluster gives its value")
        else:
            fact = _substituted(as_text(entry.get("value")), place, variables)[1]
        variables[as_text(entry.get("name"))] = fact
    return variables, tuple(unread)


def _shm_mib(spec: Node, pod: Node, place: Place) -> Fact:
    mounts = mappings_in(spec, "volumeMounts")
    names = [
        as_text(mount.get("name")) for mount in mounts if as_text(mount.get("mountPath")).rstrip("/") == "/dev/shm"
    ]
    if pod and not names and pod.get("hostIPC") is not True:
        return Fact(None, note="the manifest does not set it", gap="absent")
    for volume in mappings_in(pod, "volumes"):
        size = _QUANTITY.fullmatch(as_text(mapping_at(volume, "emptyDir").get("sizeLimit")))
        if size and as_text(volume.get("name")) in names:
            unit = (1024 if size["binary"] else 1000) ** " KMGT".index(size["unit"].upper() or " ")
            return Fact(str(int(float(size["number"]) * unit) >> 20), place)
    return Fact(None, note="the manifest does not give its size")
