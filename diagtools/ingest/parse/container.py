"""A container that is about to be started, whether by `docker run` or by Kubernetes."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.engines.registry import SERVERS
from diagtools.engines.release_tables import checked_releases
from diagtools.engines.versions import parse_version
from diagtools.facts.fact import UNKNOWN, Fact, Place
from diagtools.ingest.parse.options import IS_FLAG
from diagtools.ingest.parse.shell_command import Word
from diagtools.ingest.parse.typed_command import TypedCommand, engine_commands, words_of

# Samples: v0.26.0, v0.10.1.1-x86_64, v0.5.3.post1-cu129
_TAG = re.compile(r"v?(?P<version>\d+(?:\.\d+){2,3}(?:rc\d+|\.post\d+)?)(?:[-_][\w.-]+)?")


@dataclass(frozen=True, kw_only=True)
class Container:
    """What a container is given. What its image sets is unknown."""

    runtime: str  # docker, podman or kubernetes
    name: str  # by which the user knows it
    place: Place
    image: str
    entry_point: tuple[Word, ...] | None = None  # None leaves the image's own
    arguments: tuple[Word, ...] = ()
    variables: dict[str, Fact] = field(default_factory=dict)
    unread: tuple[str, ...] = ()  # the files, secrets and maps that give it more variables
    asks_for_gpus: bool = False
    gpu_count: int | None = None  # None if it asks for all of them, or for none
    gpu_indices: tuple[int, ...] | None = None  # the host's, if it names them
    gpu_name: str | None = None
    pods: int = 1  # that serve one model together
    shm_mib: Fact = UNKNOWN  # absent if nothing sets it, so that the runtime's default holds
    shares_shm: bool = False  # it has the host's
    mounts: dict[str, str] = field(default_factory=dict)  # from a path inside to the host's

    def commands(self) -> list[TypedCommand]:
        """Return each start of an engine in the container."""
        found = engine_commands([*(self.entry_point or ()), *self.arguments], self.variables)
        if found or self.entry_point is not None:
            return found
        # vLLM's image starts the server itself. An image that is only named like it shows so by taking bare flags.
        repository = self._repository_and_tag()[0]
        takes_flags = bool(self.arguments and IS_FLAG.match(self.arguments[0][0]))
        if "vllm-openai" in repository or ("vllm" in repository and takes_flags):
            return engine_commands([*words_of(["vllm", "serve"], self.place), *self.arguments], self.variables)
        return []

    @property
    def repeats_entry_point(self) -> bool:
        """Whether it gives a whole command to vLLM's official image, which takes that for the server's arguments."""
        is_official = self._repository_and_tag()[0].endswith(SERVERS["vllm"].image)
        return is_official and self.entry_point is None and bool(engine_commands(self.arguments, self.variables))

    def release(self, engine: str) -> Fact:
        """Return the engine's version, if the image's tag gives it."""
        repository, tag = self._repository_and_tag()
        if tagged := _TAG.fullmatch(tag):
            is_official = repository.endswith(SERVERS[engine].image)
            # Another image may number its own builds.
            is_a_copy = engine in repository and parse_version(tagged["version"]) in checked_releases(engine)
            if is_official or is_a_copy:
                return Fact(tagged["version"], self.place, "inferred", "from the image's tag")
        return Fact(None, note="the image's tag names no release")

    def host_path(self, path: str) -> str | None:
        """Return where a path inside the container lies on the host, or None if it is not mounted from there."""
        for inside in sorted(self.mounts, key=len, reverse=True):
            if f"{path}/".startswith(f"{inside.rstrip('/')}/"):
                return self.mounts[inside] + path[len(inside.rstrip("/")) :]
        return None

    def _repository_and_tag(self) -> tuple[str, str]:
        name = self.image.partition("@")[0]
        repository, colon, tag = name.rpartition(":")
        return (repository, tag) if colon and "/" not in tag else (name, "")  # a registry may have a port
