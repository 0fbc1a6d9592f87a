"""What a container is given, whether by `docker run`, a compose file or Kubernetes."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.engines.registry import SERVERS
from diagtools.engines.release_tables import checked_releases
from diagtools.engines.versions import parse_version
from diagtools.facts.fact import UNKNOWN, Fact, Place
from diagtools.ingest.parse.launch.command_words import Word

# Keys of `System.details`, for what a container asks for.
GPUS_ASKED_FOR, PODS = "gpus_asked_for", "pods"
SHM = ("shm_size_mib", "shm_free_mib")
_RELEASE = (
    r"v?(?P<version>\d+(?:\.\d+){2,3}(?:rc\d+|\.post\d+)?)(?:[-_][\w.-]+)?"  # v0.10.1.1-x86_64, v0.5.3.post1-cu129
)


@dataclass(frozen=True, kw_only=True)
class Container:
    """What a container is given. What its image sets is unknown."""

    runtime: str  # docker, podman or kubernetes
    name: str  # by which the user knows it
    place: Place
    image: Word | None
    entry_point: tuple[Word, ...] | None = None  # None leaves the image's own
    arguments: tuple[Word, ...] = ()
    variables: dict[str, Fact] = field(default_factory=dict)
    unread: tuple[str, ...] = ()  # the files, secrets and maps that give it more variables
    asks_for_gpus: bool = False
    gpu_count: int | None = None  # None if it asks for all of them, or for none
    gpu_indices: tuple[int, ...] | None = None  # the host's, if it names them
    gpu_name: str | None = None
    pods: int = 1  # that serve one model together
    is_a_worker: bool = False  # of a LeaderWorkerSet
    shm_mib: Fact = UNKNOWN  # absent if nothing sets it, so that the runtime's default holds
    shares_shm: bool = False  # it has the host's
    mounts: dict[str, str] = field(default_factory=dict)  # from a path inside to the host's

    @property
    def repository(self) -> str:
        """The image's name without its tag."""
        return self._repository_and_tag()[0]

    def details(self) -> dict[str, Fact]:
        """Return what it says of the machine inside, by the keys of `System.details`."""
        details = {"container": Fact(self.runtime, self.place)}
        if self.shm_mib.value and not self.shares_shm:
            details |= dict.fromkeys(SHM, self.shm_mib)
        if self.pods > 1:
            details[PODS] = Fact(str(self.pods), self.place)
        if self.gpu_count is not None:
            details[GPUS_ASKED_FOR] = Fact(str(self.gpu_count), self.place)
        return details

    def release(self, engine: str) -> Fact:
        """Return the engine's version, if the image's tag gives it."""
        repository, tag = self._repository_and_tag()
        tagged = re.search(rf"(?:^|[-_]){engine}[-_]?{_RELEASE}$", tag)
        if tagged is None and (whole := re.fullmatch(_RELEASE, tag)):
            # Another image may number its own builds.
            is_a_copy = engine in repository and parse_version(whole["version"]) in checked_releases(engine)
            tagged = whole if repository.endswith(SERVERS[engine].image) or is_a_copy else None
        if tagged and self.image and "dynamo" not in repository:  # Dynamo's images have Dynamo's number
            return Fact(tagged["version"], self.image.fact.place, "inferred", "from the image's tag")
        return Fact(None, note="the image's tag names no release")

    def host_path(self, path: str) -> str | None:
        """Return where a path inside the container lies on the host, or None if it is not mounted from there."""
        for inside in sorted(self.mounts, key=len, reverse=True):
            if f"{path}/".startswith(f"{inside.rstrip('/')}/"):
                return self.mounts[inside] + path[len(inside.rstrip("/")) :]
        return None

    def _repository_and_tag(self) -> tuple[str, str]:
        name = self.image.text.partition("@")[0] if self.image else ""
        repository, colon, tag = name.rpartition(":")
        return (repository, tag) if colon and "/" not in tag else (name, "")  # a registry may have a port
