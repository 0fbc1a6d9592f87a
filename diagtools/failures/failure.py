"""What a failure's `rule.py` declares, and what it returns for a report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from diagtools.facts.error import Error
from diagtools.facts.fact import Fact, Origin, Place, Quote
from diagtools.facts.report import Report
from diagtools.releases.versions import Affected, VersionStatus

Confidence = Literal["confirmed", "likely", "unexpected", "symptom", "at-risk"]


@dataclass(frozen=True)
class Condition:
    """`holds` is None when the report does not say."""

    question: str
    holds: bool | None
    value: str | None = None
    origin: Origin | None = None
    place: Place | None = None
    note: str | None = None

    @classmethod
    def on(cls, question: str, fact: Fact, test: Callable[[str], bool | None]) -> Condition:
        if fact.value is None:
            return cls(question, None, place=fact.place, note=fact.note)
        return cls(question, test(fact.value), fact.value, fact.origin, fact.place, fact.note)


@dataclass(frozen=True)
class Assessment:
    """A rule's reading of a report. `error` is the one that carries the signature, if any does."""

    conditions: Sequence[Condition]
    advice: Sequence[str]  # the best first
    error: Error | None = None
    quotes: Sequence[Quote] = ()
    details: Sequence[str] = ()
    cautions: Sequence[str] = ()
    values: dict[str, Any] = field(default_factory=dict)  # what `details` says, for programs


@dataclass(frozen=True)
class Scenario:
    """How `reproducer.py` is run."""

    package: str
    broken: str
    fixed: str
    companions: dict[str, str] = field(default_factory=dict)  # the same on both paths
    python: str | None = None  # a version to run on, where one with torch is at hand


@dataclass(frozen=True)
class GpuScenario(Scenario):
    """How `gpu_reproducer.py` is run. FlashInfer is installed whole, and compiles its kernels."""

    free_mib: int = 2048
    oldest_gpu: tuple[int, int] = (9, 0)
    ranks: int = 1  # as many as there are GPUs for, and all of them when a fault is allowed
    can_fault: bool = False


@dataclass(frozen=True)
class Failure:
    id: str
    title: str
    cause: str
    affected: tuple[Affected, ...]  # all must be affected, so fixing any one suffices
    links: tuple[str, ...]
    assess: Callable[[Report], Assessment | None]
    signatures: dict[str, str] = field(default_factory=dict)  # log lines to keep, by name
    scenario: Scenario | None = None
    gpu_scenario: GpuScenario | None = None
    why_no_reproducer: str = "none has been written"
    depends_on: tuple[str, ...] = ()  # the facts and settings that its conditions read, as `diff` names them

    @property
    def fixed_in(self) -> dict[str, str]:
        return {releases.package: releases.fixed for releases in self.affected}


@dataclass(frozen=True)
class Finding:
    id: str
    title: str
    confidence: Confidence
    version_status: VersionStatus
    version_note: str
    fixed_in: dict[str, str]
    explains_root_error: bool
    cause: str
    evidence: tuple[Quote, ...]
    conditions: tuple[Condition, ...]
    details: tuple[str, ...]
    advice: tuple[str, ...]
    cautions: tuple[str, ...]
    values: dict[str, Any]
    links: tuple[str, ...]
