"""What a timing measured."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal

from diagtools.facts.storage import to_data
from diagtools.tasks.bench.subjects import get_subject
from diagtools.tasks.recorded import recorded_document
from diagtools.tasks.result import Result


@dataclass(frozen=True)
class Row:
    """The timing of one variant on one case. It has times only if its output was right; else `reason` says why not."""

    variant: str
    case: dict[str, int] = field(default_factory=dict)
    median_us: float | None = None
    p10_us: float | None = None
    p90_us: float | None = None
    samples: int = 0
    error: float | None = None  # relative to a float32 reference
    gb_per_s: float | None = None
    reason: str | None = None
    wrong: bool = False  # a wrong output, a crash or a hang


@dataclass(frozen=True, repr=False)
class Timing(Result):
    """The measurements of one subject, and the machine that they come from. Made by `run_timings` or `load`."""

    id: str
    evidence: Literal["hardware", "cpu", "recorded"] | None = None  # None when there are no figures
    reason: str | None = None  # why it did not run on this machine
    machine: dict[str, str] = field(default_factory=dict)
    date: str | None = None
    packages: dict[str, str] = field(default_factory=dict)
    compile_seconds: float | None = None
    card: dict[str, float] = field(default_factory=dict)
    rows: tuple[Row, ...] = ()

    @classmethod
    def from_dict(cls, document: Any) -> Timing:
        """Open a stored timing, which must be of a subject that this diagtools has."""
        timing = super().from_dict(document)
        get_subject(timing.id)
        return timing

    def _contents(self) -> dict[str, Any]:
        subject = get_subject(self.id)
        about = {"method": subject.method, "experimental": bool(subject.experimental), "reported": [*subject.reported]}
        return {**to_data(self), **about}

    def __repr__(self) -> str:
        return f"<Timing {self.id}: {self.evidence or 'not run'}>"


def recorded_timing(name: str, reason: str | None = None) -> Timing:
    """Return the recording of a timing, or a timing with no figures if there is no recording."""
    document = recorded_document("timing", name)
    return (
        dataclasses.replace(Timing.from_dict(document), evidence="recorded", reason=reason)
        if document
        else Timing(name, reason=reason)
    )
