"""What the panels run in a worker. Nothing is redacted here: the panel's own redactor keeps each name's alias."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from diagtools.facts.opening import Opening
from diagtools.facts.storage import load_report
from diagtools.ingest.read.source import Source
from diagtools.tasks.backlog.entries import list_entries
from diagtools.tasks.backlog.run_backlog import run_backlog
from diagtools.tasks.investigate.investigation import Wanted
from diagtools.tasks.investigate.investigator import Investigator
from diagtools.tasks.replay.replay_options import Options
from diagtools.tasks.replay.run_replay import replay_report
from diagtools.tasks.triage.diagnosis import Diagnosis

Facts = dict[str, Any]  # of `store_report`
Send = Callable[[object], None]


def investigate(send: Send, case: tuple[Facts, Opening, list[Source]], options: Options, wanted: Wanted) -> None:
    """Send each step as it begins, and the steps, the leads and the replay as it ends."""
    facts, opening, sources = case
    investigator = Investigator(Diagnosis(load_report(facts), opening, sources), options, None, progress=True)
    investigator.run(lambda found: send((found.steps, found.leads, found.replay)), wanted, send)


def replay(send: Send, facts: Facts, sources: list[Source] | None, options: Options) -> None:
    """Send one replay."""
    send(replay_report(load_report(facts), options, sources=sources, progress=True))


def backlog(send: Send, path: str) -> None:
    """Send the entries of a backlog, and the backlog with a row for each. It is only shown to the triager."""
    entries = list_entries(path)
    send((entries, run_backlog(entries, None, None, redact=False, progress=True)))
