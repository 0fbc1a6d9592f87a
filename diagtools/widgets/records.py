"""Every result of a report is a record, and none is ever dropped. The best of them make the conclusion."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cached_property
from typing import Any, Literal

from diagtools.facts.storage import FORMAT, load_document, to_data
from diagtools.tasks.investigate.investigation import Step, stored_findings
from diagtools.tasks.leads.leads import Leads
from diagtools.tasks.replay import what_ran
from diagtools.tasks.replay.joined_replay import with_the_proof
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.reproduce.reproduction import Reproduction
from diagtools.util.errors import InputError
from diagtools.widgets.weaker_results import is_weaker_replay, is_weaker_reproduction, is_weaker_search

_KIND = "panel-record"


def new_id() -> str:
    """Return a name for a record. Names sort by their time, and two kernels never choose the same."""
    return f"{datetime.now(timezone.utc):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class RanOn:
    """What a record was made from. It is redacted."""

    id: str
    kind: Literal["investigation", "bench", "reproducer"]
    when: str  # `on 2027-01-04 at 10:32`
    basis: str  # a digest of the report's facts
    facts: str  # a sentence on them
    changed: dict[str, str] = field(default_factory=dict)  # on the bench, by the fields of a `Variation`
    is_the_reporters_case: bool = True  # nothing was changed but the code
    had_the_text: bool = True  # of the report, which a saved notebook lacks
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Record:
    """The results of one press of a button."""

    ran_on: RanOn
    leads: Leads | None = None
    replay: Replay | None = None
    reproduction: Reproduction | None = None

    @cached_property
    def document(self) -> dict[str, Any]:
        """It as JSON data, for the report's folder."""
        results = {"leads": self.leads, "replay": self.replay, "reproduction": self.reproduction}
        stored = {name: result.to_dict() for name, result in results.items() if result}
        return {"kind": _KIND, "format": FORMAT, "ran_on": to_data(self.ran_on), **stored}

    @cached_property
    def to_share(self) -> Record:
        """It without the owners of the code, for a notebook."""
        return Record(self.ran_on, self.leads.to_share(), self.replay, self.reproduction) if self.leads else self

    @classmethod
    def from_dict(cls, document: Any) -> Record:
        """Open a stored one. Raises InputError if it is damaged."""
        ran_on = load_document(_Stored, document, _KIND).ran_on
        if not re.fullmatch(r"[\da-f-]{1,40}", ran_on.id):  # it names a file
            raise InputError("a stored result is damaged: its id is none of ours")
        reproduction = Reproduction.from_dict(document["reproduction"]) if document.get("reproduction") else None
        return cls(ran_on, *stored_findings(document, ran_on.steps), reproduction)


@dataclass(frozen=True)
class _Stored:
    ran_on: RanOn


def best_reproductions(records: Sequence[Record]) -> dict[str, Reproduction]:
    """Return the last result of each reproducer, unless an earlier one gave more."""
    best: dict[str, Reproduction] = {}
    for result in (record.reproduction for record in records):
        if result and not is_weaker_reproduction(result, best.get(result.id)):
            best[result.id] = result
    return best


def best_search(records: Sequence[Record]) -> Record | None:
    """Return the last record with leads, unless it had less to go on than an earlier one."""
    best = None
    for record in records:
        lacks_the_text = not record.ran_on.had_the_text
        if record.leads and not (best and is_weaker_search(record.leads, best.leads, lacks_the_text=lacks_the_text)):
            best = record
    return best


def best_investigation(records: Sequence[Record]) -> Record | None:
    """Return the last investigation that ran the engine, unless it has only a part of an earlier one's answers."""
    best = None
    for record in (record for record in records if record.ran_on.kind == "investigation"):
        if record.replay and not (best and is_weaker_replay(record.replay, best.replay)):
            best = record
    return best


def best_replay(records: Sequence[Record]) -> Replay | None:
    """Return the runs that speak of the reporter's case. A run with other flags or another request does not."""
    investigated = best_investigation(records)
    replay = investigated.replay if investigated else None
    of_the_bench = [one for one in records if one.ran_on.kind == "bench" and one.ran_on.is_the_reporters_case]
    for record in of_the_bench:
        is_as_reported = record.ran_on.changed.keys() <= {"script"}
        if record.replay and is_as_reported and not (replay and what_ran.is_reproduced(replay)):
            replay = replay if is_weaker_replay(record.replay, replay) else record.replay
    for proof in (record.replay for record in of_the_bench):
        if proof and any(change.verdict != "cannot-tell" for change in proof.changes):
            replay = with_the_proof(replay, proof)
    return replay
