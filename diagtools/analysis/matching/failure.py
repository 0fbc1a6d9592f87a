"""What a failure's `rule.py` declares, and what it returns for a report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from diagtools.analysis.matching.sighting import Sighting, raised_in, sight
from diagtools.engines.versions import Affected, VersionStatus
from diagtools.facts.crash_site import sites_of
from diagtools.facts.fact import Fact, Origin, Place, Quote
from diagtools.facts.logged_error import Error
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.util.text import code

Confidence = Literal["confirmed", "likely", "unexpected", "symptom", "elsewhere", "at-risk"]
# How a reproducer's two paths differ. release: in the release. workaround: in a change that a user could really make.
# demonstration: we put the fault in, and the other path only leaves it out.
Contrast = Literal["release", "workaround", "demonstration"]


@dataclass(frozen=True)
class Condition:
    """One thing that must be true for a failure to happen. `holds` is None when the report does not say."""

    question: str
    holds: bool | None
    value: str | None = None
    origin: Origin | None = None
    place: Place | None = None
    note: str | None = None

    @classmethod
    def on(cls, question: str, fact: Fact, test: Callable[[str], bool | None]) -> Condition:
        """Return the condition that `test` is true of the fact's value. It is unknown if the fact has no value."""
        if fact.value is None:
            return cls(question, None, place=fact.place, note=fact.note)
        return cls(question, test(fact.value), fact.value, fact.origin, fact.place, fact.note)

    @classmethod
    def present(cls, question: str, fact: Fact) -> Condition:
        """Return the condition that the fact shows by having a value. It is unknown if the fact has none."""
        return cls.on(question, fact, lambda _: True)

    @classmethod
    def switched_on(cls, question: str, fact: Fact) -> Condition:
        """Return the condition that a switch is on. It is unknown if the fact is not 1, 0, true or false."""
        return replace(cls.present(question, fact), holds=fact.switch)

    @classmethod
    def over(cls, question: str, fact: Fact, limit: int) -> Condition:
        """Return the condition that a number is greater than `limit`. It is unknown if the fact is no number."""
        holds = None if fact.number is None else fact.number > limit
        return replace(cls.present(question, fact), holds=holds)

    @classmethod
    def absent(cls, question: str, fact: Fact) -> Condition:
        """Return the condition that something is not installed, which only our own collector can prove."""
        if fact.gap == "absent":
            return cls(question, True, origin=fact.origin, place=fact.place)
        return cls.on(question, fact, lambda _: False)


@dataclass(frozen=True)
class CrashSite:
    """Where an error must be raised to be this failure: in a function, in a file, or both."""

    function: str = ""
    line: str | None = None  # a part of the source line in that function
    file: str = ""  # the end of its path
    required: bool = True  # if not, an error whose traceback does not show the place is `likely`

    @property
    def question(self) -> str:
        """The place, worded as a condition."""
        return f"It was raised in {code(self.function or self.file)}"

    def has_raised(self, error: Error | None) -> bool | None:
        """Say whether the error was raised here. It is None if the traceback does not show that."""
        if self.file:
            sites = sites_of(error) if error else []
            if not sites:
                return None
            if not any(frame.file.endswith(self.file) for frame in sites):
                return False
        return raised_in(error, self.function, self.line) if self.function else True


@dataclass(frozen=True)
class Assessment:
    """What a rule found in a report. With neither `seen` nor `error`, it is a prediction from the conditions."""

    conditions: Sequence[Condition] = ()
    advice: Sequence[str] = ()  # the best first
    seen: Sighting | None = None
    error: Error | None = None  # the one that this failure explains, where that is not `seen`'s
    quotes: Sequence[Quote] = ()  # further evidence
    details: Sequence[str] = ()
    cautions: Sequence[str] = ()
    values: dict[str, Any] = field(default_factory=dict)  # what `details` says, for programs
    version_note: str | None = None  # in place of the one that is made from `affected`
    is_symptom: bool = False  # the failure is only a symptom in this report, though not in every report


@dataclass(frozen=True)
class Scenario:
    """How `reproducer.py` is run. The two paths differ in the release, or in the keywords that `run` is given."""

    package: str | None = None  # None when the released code is the torch that is installed
    broken: str = ""
    fixed: str = ""  # by default the same release
    companions: dict[str, str] = field(default_factory=dict)  # the same on both paths
    python: str | None = None  # a version to run on, if one with torch is available
    broken_with: dict[str, Any] = field(default_factory=dict)
    fixed_with: dict[str, Any] = field(default_factory=dict)
    contrast: Contrast | None = None  # only a plug-in may leave it out

    @property
    def has_two_releases(self) -> bool:
        """Whether the broken and the fixed path run different releases."""
        return self.releases("broken") != self.releases("fixed")

    def releases(self, path: str) -> dict[str, str]:
        """Return the version of each package for the "broken" or the "fixed" path."""
        release = self.fixed if path == "fixed" and self.fixed else self.broken
        own = {self.package: release} if self.package else {}
        return {**own, **self.companions}

    def settings(self, path: str) -> dict[str, Any]:
        """Return the keywords that `run` is given on the "broken" or the "fixed" path."""
        return self.fixed_with if path == "fixed" else self.broken_with


@dataclass(frozen=True)
class GpuScenario(Scenario):
    """How `gpu_reproducer.py` is run. FlashInfer is installed whole, and compiles its kernels."""

    free_mib: int = 2048
    oldest_gpu: tuple[int, int] = (9, 0)
    ranks: int = 1  # as many as there are GPUs for, and all of them when a fault is allowed
    can_fault: bool = False


@dataclass(frozen=True)
class LaunchScenario(Scenario):
    """A launch that a replay starts, so that the failure needs no `reproducer.py`.

    The files of each model that the command names are in the failure's folder, under `models/`. So are the files that
    `request`, `client` and `script` name, which are as for the flags of `replay`.
    """

    command: str = ""  # `$name` in it stands for a value of `broken_with` or `fixed_with`
    gpu: str = "1 x NVIDIA H100 80GB HBM3"
    facts: dict[str, str] = field(default_factory=dict)  # as for `--set`, such as multicast
    request: str = ""
    client: str = ""
    script: str = ""
    say: str | None = None


@dataclass(frozen=True)
class Failure:
    """A known failure: its cause, the releases that have it, and how to recognise and reproduce it.

    A simple failure is data: `signatures`, `advice` and perhaps a `crash_site`. Any other has an `assess` function.
    """

    id: str
    title: str
    cause: str
    links: tuple[str, ...]
    assess: Callable[[Report], Assessment | None] | None = None
    affected: tuple[Affected, ...] = ()  # all must be affected, so fixing any one suffices
    version_note: str = ""  # for a failure that has no such range
    signatures: tuple[Signature, ...] = ()  # the log lines to keep
    engines: tuple[str, ...] = ()  # the engines that its advice is for; empty means all
    any_platform: bool = False  # if not, it is never reported on ROCm, Ascend and the like
    is_symptom: bool = False  # it has many causes, so the error stays unknown
    predicts: bool = False  # `assess` can name it before it happens; the reference page says so
    risk_only: bool = False  # its conditions make it possible, not certain, so they do not fail `check`
    supersedes: tuple[str, ...] = ()  # the ids of more general failures, which are dropped when this one is seen
    scenario: Scenario | None = None
    gpu_scenario: GpuScenario | None = None
    why_no_reproducer: str = "none has been written"
    depends_on: tuple[str, ...] = ()  # the facts and settings that its conditions read, as `diff` names them
    covers: tuple[str, ...] = ()  # the topics of the remarks in `analysis/health.py` that its finding replaces
    is_silent: bool = False  # it gives wrong output and no error
    launch_scenario: LaunchScenario | None = None  # stronger than `scenario`, and slower
    advice: tuple[str, ...] = ()  # in place of `assess`; the best first
    crash_site: CrashSite | None = None  # only with `advice`

    def assessment_of(self, report: Report) -> Assessment | None:
        """Return what the rule makes of a report, or None if the failure is not in question."""
        if self.assess:
            return self.assess(report)
        site = self.crash_site
        for signature in self.signatures:
            seen = sight(report, signature)
            if seen is None:
                continue
            is_here = site.has_raised(seen.error) if site else True
            if site and not site.required and is_here is not False:
                return Assessment([Condition(site.question, is_here)], self.advice, seen)
            if is_here:
                return Assessment(seen=seen, advice=self.advice)
        return None

    @property
    def modes(self) -> list[str]:
        """The kinds of reproducer that the failure has: "cpu", "gpu", both or neither."""
        modes = []
        if self.scenario or self.launch_scenario:
            modes.append("cpu")
        if self.gpu_scenario:
            modes.append("gpu")
        return modes

    @property
    def contrast(self) -> Contrast | None:
        """How the two paths of the reproducer differ, or None if there is no reproducer or it does not say."""
        scenario = self.scenario or self.launch_scenario or self.gpu_scenario
        if scenario is None:
            return None
        return scenario.contrast or ("release" if scenario.has_two_releases else None)

    @property
    def fixed_in(self) -> dict[str, str]:
        """The first release with the fix, for each affected package."""
        return {releases.package: releases.fixed for releases in self.affected}


@dataclass(frozen=True)
class Finding:
    """A known failure that was found in a report, with the evidence and the advice."""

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
    risk_only: bool = False
    # A command of ours that would settle a doubt. A reply leaves it out: a reporter lacks diagtools.
    to_settle: str = ""

    @property
    def about_the_version(self) -> str:
        """What the triager is told of the version. It may be empty."""
        return f"{self.version_note} {self.to_settle}".strip()
