"""A machine and its software."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field

from diagtools.facts import fields
from diagtools.facts.fact import UNKNOWN, Fact, Place, absent
from diagtools.facts.topology import Topology

# Compute capability by product name, since other collectors do not print it. Any other name is unknown.
_CAPABILITIES = (
    (r"\bG?B300\b", (10, 3)),
    (r"\b(G?B200|B100|B20Z)\b", (10, 0)),
    (r"\bGB10\b", (12, 1)),
    (r"RTX 50[5-9]0|RTX PRO \d{3,4}D?\b|RTX (?:PRO )?6000D\b|\bRTXPro6000", (12, 0)),
    (r"\bThor\b", (11, 0)),
    (r"\b(G?H200|H100|H800|H20|L20[XYZ])\b", (9, 0)),
    (r"\b(L2|L4|L20|L40S?)\b|RTX 40[5-9]0|\bAda\b", (8, 9)),
    (r"\bOrin\b", (8, 7)),
    (r"\b(A2|A10[GM]?|A16|A40)\b|RTX ?A[1-6]\d00|RTX 30[5-9]0", (8, 6)),
    (r"\b(A100|A800|A30)\b", (8, 0)),
    (r"\bT4\b|RTX 20[6-8]0|Quadro RTX|TITAN RTX|GTX 16[56]0", (7, 5)),
    (r"\bV100S?\b|TITAN V\b", (7, 0)),
    (r"\b(P4|P40)\b|GTX 10[5-8]0|TITAN Xp|Quadro P\d{3,4}\b", (6, 1)),
    (r"\bG?P100\b", (6, 0)),
)
# A virtual GPU is named after its card and its share, with letters for the kind of card: `GRID A100D-4-40C`.
_VIRTUAL = re.compile(r"\b([A-Z]\d{1,3}S?)[A-Z]{0,3}(?:-\d{1,3}){1,2}[ABCQ]\b")
_PLUG_INS = {
    **dict.fromkeys(("torch-npu", "vllm-ascend"), "ascend"),
    **dict.fromkeys(("habana-torch-plugin", "vllm-gaudi"), "hpu"),
    **dict.fromkeys(("tpu-inference", "libtpu"), "tpu"),
}
UNNAMED = "unknown GPU"  # one that is counted but does not answer
_SEPARATORS = re.compile(r"[-_.]+")
CORE_FACTS = ("python", "arch", "driver", "os", "cpu", "torch_cuda", "torch_rocm", "nvcc")


@dataclass(frozen=True)
class Gpu:
    """One GPU of a machine."""

    index: int
    name: str
    place: Place | None = None
    details: dict[str, Fact] = field(default_factory=dict)  # by the keys of fields.GPU

    def fact(self, key: str) -> Fact:
        """Return one detail of the GPU by its key in `fields.GPU`, or the unknown fact."""
        return self.details.get(key, UNKNOWN)

    @functools.cached_property
    def capability(self) -> tuple[int, int] | None:
        """The compute capability as stated, or else from the product name; None if it is unknown."""
        if stated := re.fullmatch(r"(\d{1,2})\.(\d)", self.fact("compute_capability").value or ""):
            return int(stated[1]), int(stated[2])
        return _capability_by_name(self.name)


@functools.lru_cache(256)
def _capability_by_name(name: str) -> tuple[int, int] | None:
    name = _VIRTUAL.sub(r"\1", name)
    return next((level for pattern, level in _CAPABILITIES if re.search(pattern, name)), None)


def gpus_of_a_machine(name: str) -> int:
    """Return how many GPUs of a model one machine has, as these are built."""
    if re.search(r"\bGB10\b|\bThor\b|\bOrin\b|\bGH200\b|Laptop", name):
        return 1
    return 4 if re.search(r"\bGB[23]00\b", name) else 8


@dataclass(frozen=True)
class Pin:
    """One requirement of an installed engine, against what is installed."""

    engine: str
    package: str
    required: str
    installed_version: str | None
    satisfied: bool


@dataclass(frozen=True)
class System:
    """A machine's hardware and installed software."""

    os: Fact = UNKNOWN
    arch: Fact = UNKNOWN
    cpu: Fact = UNKNOWN
    python: Fact = UNKNOWN
    driver: Fact = UNKNOWN
    torch_cuda: Fact = UNKNOWN
    torch_rocm: Fact = UNKNOWN
    nvcc: Fact = UNKNOWN
    packages: dict[str, Fact] = field(default_factory=dict)
    gpus: tuple[Gpu, ...] | None = None  # empty for a machine that has none
    # The other keys of fields.MACHINE. "gpus" and "topology" give the reason when those are missing.
    details: dict[str, Fact] = field(default_factory=dict)
    absent_packages: tuple[str, ...] = ()  # known not to be installed, which a pasted list never proves
    pins: tuple[Pin, ...] = ()

    @property
    def from_our_collector(self) -> bool:
        """Whether these facts come from `diagtools collect`."""
        return fields.OUR_MARK in self.details

    def fact(self, key: str) -> Fact:
        """Return one fact of the machine by its key in `fields.MACHINE`, or the unknown fact."""
        found: Fact = getattr(self, key) if key in CORE_FACTS else self.details.get(key, UNKNOWN)
        return found

    def package(self, name: str) -> Fact:
        """Return a package's version, or a fact that says that it is not installed or is unknown."""
        return self.packages.get(name, absent("not installed") if name in self.absent_packages else UNKNOWN)


@dataclass(frozen=True)
class Environment:
    """What one dump describes: a system, its topology and its environment variables."""

    system: System = field(default_factory=System)
    topology: Topology | None = None
    variables: dict[str, Fact] = field(default_factory=dict)
    place: Place | None = None


def index_list(text: str | None) -> tuple[int, ...] | None:
    """Parse a list of GPU indices such as `2,3`. Return None if any entry is not an index."""
    entries = [Fact(entry.strip()).number for entry in (text or "").split(",")]
    indices = tuple(entry for entry in entries if entry is not None)
    return indices if len(indices) == len(entries) else None


def platform_of(system: System) -> str | None:
    """Return the kind of accelerator that a system has, such as "cuda" or "rocm", or None if it is unknown."""
    names = " ".join(gpu.name for gpu in system.gpus or ())
    torch = system.package("torch").value or ""
    if system.torch_rocm.value or "+rocm" in torch or re.search(r"AMD|Radeon|Instinct|\bgfx\d", names):
        return "rocm"
    if plugged_in := next((name for package, name in _PLUG_INS.items() if package in system.packages), None):
        return plugged_in
    if system.fact("torch_xpu").value or "+xpu" in torch:
        return "xpu"
    if system.gpus or system.torch_cuda.value:
        return "cuda"
    return "cpu" if system.gpus == () else None


def package_name(spelling: str) -> str:
    """Normalise a package's name as PEP 503 does, with FlashInfer under one name."""
    name = _SEPARATORS.sub("-", spelling).lower()
    return "flashinfer-python" if name == "flashinfer" else name
