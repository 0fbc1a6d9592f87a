"""The one state of the triage panel: a report, its diagnosis, and what has been run for it."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from diagtools.analysis.matching.catalogue import example_of
from diagtools.facts.redact import Redactor
from diagtools.facts.storage import store_report, to_data
from diagtools.ingest.read.source import Source
from diagtools.output.export.minimal import only_what_is_needed
from diagtools.output.views.machine import machine_words
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.conclusion.conclusion import Conclusion
from diagtools.tasks.investigate.investigation import stored_findings
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.text import at_most, code, listing
from diagtools.widgets.facts_form import OTHERS, given_by
from diagtools.widgets.records import RanOn, Record, best_replay, best_reproductions, best_search, new_id
from diagtools.widgets.report_box import Taken, now
from diagtools.widgets.saved_copy import Saved

EXAMPLE = "example"  # the name of an example's source
_FROM_A_FOLDER = "The model's files came from a folder that the triager chose, and are taken to be the reporter's."
_FILES_NAMED = 3
_SAVED = "saved"  # the name of the source that holds a notebook's facts
# Where a fact stands in the text, and what is only said around the facts.
_OF_THE_WORDING = ("place", "log_end", "sources", "warnings", "mentioned", "described_as", "blamed", "enclosures")


class Folder(NamedTuple):
    """Where a report is kept. A notebook saves only the id, since the name may have the report's words."""

    name: str
    id: str


class Draft(NamedTuple):
    """A reply as the triager has edited it. It is not redacted."""

    text: str
    made_from: str  # a digest of the reply that was edited


@dataclass(frozen=True)
class Triage:
    """A report under triage. `private_name`, `taken` and what was typed are not redacted, and are in no notebook."""

    name: str
    private_name: str  # with the files' own names
    taken: Taken
    typed: Mapping[str, str]  # the facts in the form
    whole: Diagnosis  # a replay and a search can use more facts than the verdict needs
    needed: Diagnosis  # with only the facts that may leave the panel
    redactor: Redactor
    hidden: str  # a sentence on what was redacted of the report
    records: tuple[Record, ...] = ()  # the oldest first, and those under other facts too
    folder: Folder | None = None
    draft: Draft | None = None
    model_dir: str = ""

    @cached_property
    def current(self) -> tuple[Record, ...]:
        """The records that hold for the present facts. A reproducer's depends on none."""
        return tuple(one for one in self.records if one.reproduction or one.ran_on.basis == self.basis)

    @cached_property
    def leads(self) -> Leads | None:
        """The leads that the conclusion goes by."""
        best = best_search(self.current)
        return best.leads if best else None

    @cached_property
    def replay(self) -> Replay | None:
        """The runs that the conclusion goes by."""
        return best_replay(self.current)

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
        """The facts that a replay and a search rest on, as a digest. A change of the wording leaves it as it is."""
        report, root = self.whole.report, self.whole.report.located_error
        # Whatever is typed right below an error is read as the rest of its message.
        errors = [root.headline, root.frames] if root else []
        facts = _without_wording({**to_data(report), "errors": to_data(errors), "replayed": []})
        return digest(json.dumps(facts, sort_keys=True))

    @property
    def is_restored(self) -> bool:
        """Whether it comes from a saved notebook, which has the facts but not the report's own words."""
        return self.taken.is_paste and self.taken.sources[0].name == _SAVED

    @cached_property
    def results(self) -> tuple[Reproduction, ...]:
        """The reproductions of the present findings, best first."""
        by_id = best_reproductions(self.records)
        return tuple(by_id[name] for name in self.diagnosis.ids_to_reproduce if name in by_id)

    def amended_to(self, later: Triage) -> Triage:
        """Return this report after an edit or a changed fact, with all the work on it."""
        return dataclasses.replace(
            later, records=self.records, folder=self.folder, draft=self.draft, model_dir=self.model_dir
        )

    def ran_on(self, kind: Literal["investigation", "bench", "reproducer"]) -> RanOn:
        """Return the marks of a record that is made now."""
        facts = machine_words.machine(self.whole.report) or "The report names no GPU and no version."
        if self.typed:
            facts += f" Set by hand: {self.set_by_hand}."
        if self.model_dir:
            facts += f" The model's folder was {code(self.redactor.text(self.model_dir))}."
        return RanOn(new_id(), kind, now(), self.basis, facts, had_the_text=not self.is_restored)

    @property
    def set_by_hand(self) -> str:
        """The facts of the form, redacted, as a phrase."""
        pairs = (value if key == OTHERS else f"{key}={value}" for key, value in self.typed.items())
        return listing(code(self.redactor.text(pair)) for pair in pairs)

    def with_record(self, record: Record) -> Triage:
        """Return it with a new record, or with the later state of one."""
        by_id = {one.ran_on.id: one for one in (*self.records, record)}
        return dataclasses.replace(self, records=tuple(by_id[name] for name in sorted(by_id)))

    def with_records_of(self, saved: Triage) -> Triage:
        """Return it with those records of a saved notebook that it lacks."""
        triage = self
        known = {record.ran_on.id for record in self.records}
        for record in saved.records:
            if record.ran_on.id not in known:
                triage = triage.with_record(record)
        return triage

    def with_as_current(self, ids: Collection[str]) -> Triage:
        """Take these records to be for the present facts. Stored facts, or a later reader, give another digest."""
        records = (
            dataclasses.replace(one, ran_on=dataclasses.replace(one.ran_on, basis=self.basis))
            if one.ran_on.id in ids
            else one
            for one in self.records
        )
        return dataclasses.replace(self, records=tuple(records))

    def with_facts(self, typed: Mapping[str, str]) -> Triage:
        """Return this report with other facts set by hand, or raise InputError."""
        later = triage_of(self.taken, typed)
        return self.amended_to(dataclasses.replace(later, name=self.name, private_name=self.private_name))

    def saved(self) -> Saved:
        """Return what the notebook keeps of it."""
        state = {
            "name": self.name,
            "folder": self.folder.id if self.folder else None,
            "records": [record.to_share.document for record in self.records],
            "current": [record.ran_on.id for record in self.current],
            "reply": [self.redactor.text(self.draft.text), self.draft.made_from] if self.draft else None,
        }
        return Saved(state, store_report(self.diagnosis.report))


def digest(text: str) -> str:
    """Return a short name by which a text is known again."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def with_its_folder_named(replay: Replay, options: Options) -> Replay:
    """Return a replay that says so if its model came from the triager's folder."""
    if options.model_dir and any(run.outcome != "not-run" for run in replay.runs):
        return dataclasses.replace(replay, assumed=(*replay.assumed, _FROM_A_FOLDER))
    return replay


def only_its_facts(taken: Taken) -> Taken:
    """Return a report without its own words: only the redacted facts, with none set by hand."""
    return from_stored_facts(store_report(diagnose_sources(taken.sources, Redactor()).report), taken.how)


def from_stored_facts(document: object, how: str) -> Taken:
    """Return a report that is only its facts."""
    return Taken([Source(_SAVED, json.dumps(document))], how, is_paste=True)


def triage_of(taken: Taken, typed: Mapping[str, str]) -> Triage:
    """Diagnose a report, or raise InputError."""
    redactor = Redactor()
    whole = diagnose_sources(taken.sources, redactor, given_by(typed))
    private_name = _name(taken, [source.name for source in taken.sources])
    name = _name(taken, whole.report.sources)
    return Triage(name, private_name, taken, typed, whole, only_what_is_needed(whole), redactor, redactor.summary())


def example_triage(failure_id: str) -> Triage:
    """Return the triage of a failure's example report."""
    how = f"a made-up example of {code(failure_id)}"
    return triage_of(Taken([Source(EXAMPLE, example_of(failure_id))], how, is_paste=True), {})


def saved_triage(saved: Saved) -> Triage:
    """Return the triage that a notebook kept, or raise InputError if it is damaged."""
    state = saved.state
    name = str(state.get("name", "the one that this notebook saved"))
    triage = triage_of(from_stored_facts(saved.document, name), {})
    records = [*map(Record.from_dict, state.get("records", ())), *_from_before_records(state, triage)]
    draft = Draft(*map(str, state["reply"])) if state.get("reply") else None
    return dataclasses.replace(triage, records=tuple(records), draft=draft).with_as_current(state.get("current", ()))


def _from_before_records(state: Mapping[str, Any], triage: Triage) -> Iterator[Record]:
    """A notebook may have been saved with only the last result of each kind, and with no time."""

    def ran_on(kind: Literal["investigation", "reproducer"]) -> RanOn:
        return dataclasses.replace(triage.ran_on(kind), when="at an earlier time", had_the_text=True)

    for document in state.get("reproductions", ()):
        yield Record(ran_on("reproducer"), reproduction=Reproduction.from_dict(document))
    leads, replay = stored_findings(state, steps=())
    if leads or replay:
        yield Record(ran_on("investigation"), leads, replay)


def _without_wording(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_wording(value) for key, value in data.items() if key not in _OF_THE_WORDING}
    return list(map(_without_wording, data)) if isinstance(data, list) else data


def _name(taken: Taken, files: Sequence[str]) -> str:
    if taken.is_paste:
        return taken.how
    # An issue's comments and title are parts of it, with its name and more.
    names = at_most(_FILES_NAMED, (code(name, 80) for name in files if not name.startswith(f"{files[0]} ")))
    return ", ".join(filter(None, (listing(names), taken.how)))
