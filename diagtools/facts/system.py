"""A machine and its software."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from diagtools.facts.fact import UNKNOWN, Fact, Place
from diagtools.facts.topology import Topology

# Compute capability by product name, since a dump does not print it. Any other name is unknown.
_CAPABILITIES = (
    (r"\bG?B300\b", (10, 3)),
    (r"\b(G?B200|B100)\b", (10, 0)),
    (r"\bGB10\b", (12, 1)),
    (r"RTX 50[5-9]0|RTX PRO \d+D? Blackwell", (12, 0)),
    (r"\b(G?H200|H100|H800|H20)\b", (9, 0)),
    (r"\b(L4|L20|L40S?)\b|RTX 40[5-9]0|\bAda\b", (8, 9)),
    (r"\b(A10G?|A16|A40)\b|RTX A[2-6]\d00|RTX 30[5-9]0", (8, 6)),
    (r"\b(A100|A800|A30)\b", (8, 0)),
    (r"\bT4\b|RTX 20[6-8]0", (7, 5)),
    (r"\bV100S?\b", (7, 0)),
)


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    place: Place | None = None

    @property
    def capability(self) -> tuple[int, int] | None:
        return next((level for pattern, level in _CAPABILITIES if re.search(pattern, self.name)), None)


@dataclass(frozen=True)
class System:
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

    def package(self, name: str) -> Fact:
        return self.packages.get(name, UNKNOWN)


@dataclass(frozen=True)
class Environment:
    """What one dump describes."""

    system: System = field(default_factory=System)
    topology: Topology | None = None
    variables: dict[str, Fact] = field(default_factory=dict)
    place: Place | None = None


def package_name(spelling: str) -> str:
    """PEP 503's form, with FlashInfer under one name."""
    name = re.sub(r"[-_.]+", "-", spelling).lower()
    return "flashinfer-python" if name == "flashinfer" else name
