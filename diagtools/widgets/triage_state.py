"""The one state of the triage panel: a report, its diagnosis, and what has been run for it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from diagtools.analysis.matching.catalogue import example_of
from diagtools.facts.redact import Redactor
from diagtools.facts.storage import store_report, to_data
from diagtools.ingest.read.source import Source
from diagtools.output.export.minimal import only_what_is_needed
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import code, listing
from diagtools.widgets.background_command import Job
from diagtools.widgets.facts_form import given_by
from diagtools.widgets.report_box import Taken
from diagtools.widgets.saved_copy import Saved
from diagtools.widgets.step import Step

_FILES_NAMED = 3
_SAVED = "saved"  # the name of the source that holds a notebook's facts
# Where a fact stands in the text, and what is only said around the facts.
_OF_THE_WORDING = ("place", "log_end", "sources", "warnings", "mentioned", "described_as", "blamed", "enclosures")


@dataclass(frozen=True)
class Triage:
    """A report under triage. `private_name`, `taken` and `typed` are not redacted, and never leave the panel."""

    name: str
    private_name: str  # with the files' own names
    taken: Taken
    typed: Mapping[str, str]  # the facts in the form
    whole: Diagnosis  # a replay and a search can use more facts than the verdict needs
    needed: Diagnosis  # with only the facts that may leave the panel
    redactor: Redactor
    reproduced: tuple[Reproduction, ...] = ()
    leads: Leads | None = None
    replay: Replay | None = None
    # What was found for this report under other facts, by their `basis`. It comes back with them.
    set_aside: Mapping[str, tuple[Leads | None, Replay | None]] = field(default_factory=dict)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """What is shown, saved and written."""
        return self.needed.with_replay(self.replay) if self.replay else self.needed

    @cached_property
    def conclusion(self) -> Conclusion:
        """What all that was found comes to."""
        return conclude(self.diagnosis, self.leads, self.replay)

    @cached_property
    def basis(self) -> str:
        """The facts that a replay and a search rest on, as text. A change of the wording leaves it as it is."""
        report, root = self.whole.report, self.whole.report.located_error
        # Whatever is typed right below an error is read as the rest of its message.
        errors = [root.headline, root.frames] if root else []
        return json.dumps(
            _without_wording({**to_data(report), "errors": to_data(errors), "replayed": []}), sort_keys=True
        )

    @property
    def is_restored(self) -> bool:
        """Whether it comes from a saved notebook, which has the facts but not the report's own words."""
        return self.taken.is_paste and self.taken.sources[0].name == _SAVED

    @cached_property
    def results(self) -> tuple[Reproduction, ...]:
        """The reproductions of the present findings, best first."""
        by_id = {result.id: result for result in self.reproduced}
        return tuple(by_id[name] for name in self.diagnosis.ids_to_reproduce if name in by_id)

    def amended_to(self, later: Triage) -> Triage:
        """Return this report after an edit or a changed fact. A reproduction depends on neither, so it stays."""
        found = {**self.set_aside, self.basis: (self.leads, self.replay)}
        leads, replay = found.pop(later.basis, (None, None))
        set_aside = {basis: results for basis, results in found.items() if any(results)}
        return dataclasses.replace(later, reproduced=self.reproduced, leads=leads, replay=replay, set_aside=set_aside)

    def with_facts(self, typed: Mapping[str, str]) -> Triage:
        """Return this report with other facts set by hand, or raise InputError."""
        later = triage_of(self.taken, typed)
        return self.amended_to(dataclasses.replace(later, name=self.name, private_name=self.private_name))

    def saved(self) -> Saved:
        """Return what the notebook keeps of it."""
        state = {
            "name": self.name,
            "reproductions": [result.to_dict() for result in self.results],
            "leads": self.leads.to_share().to_dict() if self.leads else None,
            "replay": self.replay.to_dict() if self.replay else None,
        }
        return Saved(state, store_report(self.diagnosis.report))


class HoldsATriage(Protocol):
    """What a step needs of the triage panel."""

    triage: Triage | None

    def step(self, hint: str = "") -> Step:
        """Return a new step of the panel."""

    def current(self) -> Triage:
        """Return the triage of what is in the box and the form, or raise InputError."""

    def update(self, job: Job, **results: Any) -> None:
        """Add what a job has found to the triage."""


def triage_of(taken: Taken, typed: Mapping[str, str]) -> Triage:
    """Diagnose a report, or raise InputError."""
    redactor = Redactor()
    whole = diagnose_sources(taken.sources, redactor, given_by(typed))
    private_name = _name(taken, [source.name for source in taken.sources])
    name = _name(taken, whole.report.sources)
    return Triage(name, private_name, taken, typed, whole, only_what_is_needed(whole), redactor)


def example_triage(failure_id: str) -> Triage:
    """Return the triage of a failure's example report."""
    how = f"a made-up example of {code(failure_id)}"
    return triage_of(Taken([Source("example", example_of(failure_id))], how, is_paste=True), {})


def saved_triage(saved: Saved) -> Triage:
    """Return the triage that a notebook kept, or raise InputError if it is damaged."""
    state, name = saved.state, str(saved.state.get("name", "the one that this notebook saved"))
    return dataclasses.replace(
        triage_of(Taken([Source(_SAVED, json.dumps(saved.document))], name, is_paste=True), {}),
        reproduced=tuple(map(Reproduction.from_dict, state.get("reproductions", ()))),
        leads=Leads.from_dict(state["leads"]) if state.get("leads") else None,
        replay=Replay.from_dict(state["replay"]) if state.get("replay") else None,
    )


def _without_wording(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_wording(value) for key, value in data.items() if key not in _OF_THE_WORDING}
    return list(map(_without_wording, data)) if isinstance(data, list) else data


def _name(taken: Taken, files: Sequence[str]) -> str:
    if taken.is_paste:
        return taken.how
    # An issue's comments and title are parts of it, with its name and more.
    names = [code(name, 80) for name in files if not name.startswith(f"{files[0]} ")]
    if len(names) > _FILES_NAMED:
        names[_FILES_NAMED:] = [f"{len(names) - _FILES_NAMED} more"]
    return ", ".join(filter(None, (listing(names), taken.how)))
