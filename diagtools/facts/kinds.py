"""The kinds of result. To add one, write its class and its view, and give it a row in `KINDS`."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Kind(NamedTuple):
    """One kind of result. Its class and its view are given by name, so that each is imported only when it is used."""

    name: str  # the `kind` in its JSON
    title: str  # the heading of its page
    result: str  # `module:Class` under `tasks`; the class is a `Result`
    view: str  # a module under `output.views`; `result_views.py` says what it must have
    holds_facts_of: Literal["one machine", "several machines"] | None = None


_ROWS = (  # a class comes before the one that it is derived from
    Kind(
        "investigation", "Triage", "investigate.investigation:Investigation", "triage.investigation_page", "one machine"
    ),
    Kind("diagnosis", "Triage", "triage.diagnosis:Diagnosis", "triage.triage_page", "one machine"),
    Kind("snapshot", "System snapshot", "machine.snapshot:Snapshot", "machine.snapshot_page", "one machine"),
    Kind("check", "Check before launch", "machine.check:Check", "machine.check_page", "one machine"),
    Kind("cluster", "Ray cluster", "machine.cluster:Cluster", "machine.cluster_page", "several machines"),
    Kind("comparison", "Comparison", "machine.comparison:Comparison", "machine.comparison_page", "several machines"),
    Kind("backlog", "Backlog", "backlog.backlog:Backlog", "backlog.backlog_page", "several machines"),
    Kind("reproduction", "Reproduction", "reproduce.reproduction:Reproduction", "reproduce.reproduction_page"),
    Kind("timing", "Timings", "bench.timing:Timing", "machine.timing_page"),
    Kind("leads", "Has it been fixed?", "leads.leads:Leads", "leads.leads_page"),
    Kind("replay", "Replay", "replay.replay:Replay", "replay.replay_page"),
)
KINDS = {kind.name: kind for kind in _ROWS}


def kind_of_document(document: object) -> Kind | None:
    """Return the kind that a JSON document says it is, or None if it is no result of ours."""
    name = document.get("kind") if isinstance(document, dict) else None
    return KINDS.get(name) if isinstance(name, str) else None
