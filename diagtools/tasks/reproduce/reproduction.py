"""What a reproducer saw."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from diagtools.analysis.matching.catalogue import find_failure
from diagtools.analysis.matching.failure import Contrast
from diagtools.engines.versions import parse_version
from diagtools.facts.storage import engine_first, to_data
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.result import Result
from diagtools.upstream.observation import Saw
from diagtools.util.errors import InputError

Path = Literal["broken", "fixed", "probe"]
Outcome = Literal["failure-seen", "healthy", "other-error", "not-applicable", "not-run"]
# What a failure that is seen on the broken path, and not on the other, can show.
Shown = Literal["reproduced-and-fixed", "reproduced-and-avoided", "demonstration", "reproduced"]
Verdict = Literal[Shown, "not-reproduced", "fix-failed", "not-affected", "incomplete"]


@dataclass(frozen=True)
class RunError:
    """An exception that a run raised."""

    type: str
    message: str
    traceback: str

    @property
    def in_brief(self) -> str:
        """The type and the message or, for a bare assert, its line."""
        line_that_raised = "".join(self.traceback.splitlines()[-2:-1]).strip()
        return f"{self.type}: {self.message}" if self.message else f"{self.type} at {line_that_raised}"


@dataclass(frozen=True)
class Run:
    """What happened on one path of a reproducer. docs/reference.md lists the fields."""

    path: Path
    packages: dict[str, str | None]
    outcome: Outcome
    summary: str
    evidence: str | None = None  # None when nothing ran
    saw: Saw | None = None
    reason: str | None = None
    observed: dict[str, Any] = field(default_factory=dict)
    error: RunError | None = None
    seconds: float | None = None
    machine: dict[str, str] = field(default_factory=dict)
    installed: tuple[str, ...] = ()  # the packages taken from the user's own build
    stand_ins: tuple[str, ...] = ()
    placeholders: tuple[str, ...] = ()
    files_run: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    date: str | None = None  # of a run on a GPU
    compile_seconds: float | None = None  # not part of `seconds`
    machine_is_immune: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # where the two paths differ in these, not in the release

    def __post_init__(self) -> None:
        object.__setattr__(self, "packages", engine_first(self.packages))


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    """The runs of one failure's reproducer. Made by `run_reproducers` or `load`."""

    id: str
    runs: tuple[Run, ...]
    swept: str | None = None  # for a sweep, the package whose releases were probed
    note: str | None = None  # why a sweep may lack some
    contrast: Contrast | None = None

    @property
    def verdict(self) -> Verdict | None:
        """What the broken and the fixed run show together.

        A probe of one build has no verdict, and a recording does not count.
        """
        outcomes = {run.path: run.outcome for run in self.runs if run.evidence != "recorded"}
        if outcomes.keys() != {"broken", "fixed"}:
            return None
        if any(run.machine_is_immune for run in self.runs):
            return "not-affected"
        if outcomes["broken"] in ("healthy", "not-applicable"):
            return "not-reproduced"
        if outcomes["fixed"] == "failure-seen":
            return "fix-failed"
        both_as_expected = (outcomes["broken"], outcomes["fixed"]) == ("failure-seen", "healthy")
        return self.verdict_if_as_expected if both_as_expected else "incomplete"

    @property
    def is_as_expected(self) -> bool:
        """Whether the failure was seen on the broken path and not on the other. A recording does not count."""
        return self.verdict in get_args(Shown)

    @property
    def verdict_if_as_expected(self) -> Shown:
        """The most that the two paths can show. Only the runs themselves can show an upgrade, and no declaration."""
        if self.contrast == "workaround":
            return "reproduced-and-avoided"
        if self.contrast == "demonstration":
            return "demonstration"
        return "reproduced-and-fixed" if len(self.runs) > 1 and _is_an_upgrade(*self.runs[:2]) else "reproduced"

    @classmethod
    def from_dict(cls, document: Any) -> Reproduction:
        """Open a stored reproduction, which must have a run."""
        result = super().from_dict(document)
        if not result.runs:
            raise InputError("the reproduction document is damaged: it has no runs")
        if "contrast" not in document and (failure := find_failure(result.id)):  # it was stored before there was one
            return dataclasses.replace(result, contrast=failure.contrast)
        return result

    def _contents(self) -> dict[str, Any]:
        return {"id": self.id, "verdict": self.verdict, **to_data(self)}

    def __repr__(self) -> str:
        told = f"{len(self.runs)} releases of {self.swept}" if self.swept else self.verdict or self.runs[0].outcome
        if self.contrast:
            told += f" ({self.contrast})"
        return f"<Reproduction {self.id}: {told}>"


def _is_an_upgrade(broken: Run, fixed: Run) -> bool:
    """Say whether the two runs differ in nothing but later releases."""
    if broken.settings != fixed.settings or broken.packages.keys() != fixed.packages.keys():
        return False
    changed = [name for name in broken.packages if broken.packages[name] != fixed.packages[name]]
    versions = [(parse_version(broken.packages[name]), parse_version(fixed.packages[name])) for name in changed]
    return bool(versions) and all(old and new and old < new for old, new in versions)


def recorded_reproduction(failure_id: str) -> Reproduction | None:
    """Return the saved result of a failure's GPU reproducer, if there is one."""
    document = recorded_document("reproduction", failure_id)
    if document is None:
        return None
    result = Reproduction.from_dict(document)
    return dataclasses.replace(result, runs=tuple(dataclasses.replace(run, evidence="recorded") for run in result.runs))


def went_wrong(result: Reproduction) -> bool:
    """Say whether a reproduction did not come out as it should, which makes the exit status 1."""
    unexpected = result.verdict in ("not-reproduced", "fix-failed")
    return unexpected or any(run.outcome == "other-error" for run in result.runs)
