"""The result of an investigation: a diagnosis, with all that was searched and run for it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

from diagtools.facts.storage import load_document, to_data
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError

# In the order in which they are taken.
StepName = Literal["rules", "index", "reported", "newest", "fix", "workarounds", "cause", "pull-request"]
RUN_STEPS: tuple[StepName, ...] = get_args(StepName)[2:]  # those that start the engine


@dataclass(frozen=True)
class Step:
    """One thing that was done. What it found is in the diagnosis, the leads or the replay."""

    name: StepName
    seconds: float = 0.0
    runs: tuple[int, ...] = ()  # its places in the replay
    number: int | None = None  # of a pull request
    why_not: str | None = None  # a sentence, if it could not be done


@dataclass(frozen=True)
class Wanted:
    """The steps to take, where a triager has chosen. By default the investigation chooses."""

    only: Collection[StepName] | None = None  # with those that they need
    cancelled: Collection[tuple[StepName, int | None]] = ()  # each with its pull request's number

    def includes(self, *names: StepName) -> bool:
        """Say whether any of these steps may be taken."""
        return self.only is None or any(name in self.only for name in names)


@dataclass(frozen=True)
class _Stored:
    steps: tuple[Step, ...]


@dataclass(frozen=True, repr=False)
class Investigation(Diagnosis):
    """A report, and what was found for it. Made by `investigate` or `load`."""

    leads: Leads | None = None
    replay: Replay | None = None
    steps: tuple[Step, ...] = ()

    @cached_property
    def conclusion(self) -> Conclusion:
        """What all the steps come to."""
        return conclude(self, self.leads, self.replay)

    @classmethod
    def from_dict(cls, document: Any) -> Investigation:
        """Open a stored one. Its facts are judged again, and nothing is searched or run."""
        judged = super().from_dict(document)
        steps = load_document(_Stored, document, cls.kind().name).steps
        leads, replay = stored_findings(document, steps)
        return replace(judged, leads=leads, replay=replay, steps=steps)

    def _contents(self) -> dict[str, Any]:
        found = {"leads": self.leads and self.leads.to_dict(), "replay": self.replay and self.replay.to_dict()}
        return {**super()._contents(), **found, "steps": to_data(self.steps)}

    def __repr__(self) -> str:
        return f"<Investigation {self.conclusion.verdict}: {len(self.steps)} steps>"


def stored_findings(document: Any, steps: Iterable[Step]) -> tuple[Leads | None, Replay | None]:
    """Open the leads and the replay that are stored with these steps. Raises InputError if they are damaged."""
    leads = Leads.from_dict(document["leads"]) if document.get("leads") else None
    replay = Replay.from_dict(document["replay"]) if document.get("replay") else None
    runs = len(replay.runs) if replay else 0
    if any(not 0 <= place < runs for step in steps for place in step.runs):
        raise InputError("the stored investigation is damaged: it names a run that it lacks")
    return leads, replay
