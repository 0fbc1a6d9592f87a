"""Triage the entries of a backlog. If one entry fails, only its own row is affected."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from diagtools.engines.registry import TITLES
from diagtools.facts.crash_site import can_have_a_duplicate, crash_site
from diagtools.facts.fabric import fabric_of
from diagtools.facts.redact import Redactor
from diagtools.facts.report import Report
from diagtools.facts.storage import FORMAT, to_data
from diagtools.tasks.backlog.backlog import UNREADABLE, Row
from diagtools.tasks.backlog.entries import Entry
from diagtools.tasks.backlog.grouping import group_of
from diagtools.tasks.backlog.likely_duplicates import Terms, terms_of
from diagtools.tasks.conclusion.conclude import conclude
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.leads.leads import Fix
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.diagnose import diagnose_sources
from diagtools.tasks.triage.diagnosis import Diagnosis
from diagtools.util.errors import InputError
from diagtools.util.text import printable, shorten

_LONGEST_TITLE, _MOST_SETTINGS = 200, 12


class Triaged(NamedTuple):
    """What a worker makes of one entry."""

    row: Row
    line: str  # of JSON, if that is wanted
    terms: Terms = Terms()
    may_repeat: bool = False  # its group is enough to call it a duplicate


def triage_entries(entries: Sequence[Entry], *, redact: bool, with_json: bool) -> list[Triaged]:
    """Return a row for each entry, with its line of JSON if `with_json` is set."""
    return [_triaged(entry, _indexes_of_this_worker(), redact, with_json) for entry in entries]


@functools.cache
def _indexes_of_this_worker() -> Indexes:
    """They stay open until it ends, since they learn which words are common."""
    return Indexes()


def unreadable(entry: Entry, reason: str, *, redact: bool) -> Triaged:
    """Return the row and the line of JSON for an entry that could not be triaged."""
    name, reason = Redactor().data((entry.name, reason)) if redact else (entry.name, reason)
    line = {"kind": "error", "format": FORMAT, "source": name, "group": None, "status": UNREADABLE, "error": reason}
    return Triaged(Row(printable(name), UNREADABLE, title=shorten(printable(reason), _LONGEST_TITLE)), json.dumps(line))


def _triaged(entry: Entry, indexes: Indexes, redact: bool, with_json: bool) -> Triaged:
    redactor = Redactor() if redact else None
    try:
        diagnosis = diagnose_sources(entry.sources(), redactor)
        name = redactor.text(entry.name) if redactor else entry.name
        replay = entry.replay if isinstance(entry.replay, Replay) else None
        diagnosis = diagnosis.with_replay(replay) if replay else diagnosis
        is_searched = indexes.present and not entry.is_closed
        leads = indexes.search(diagnosis, replay=replay, only_strong=True) if is_searched else None
        conclusion = conclude(diagnosis, leads, replay) if leads or replay else diagnosis.conclusion
        fix = leads.strong_fix if leads and "merged-fix" in conclusion.evidence else None
        is_public = entry.issue and diagnosis.opening.engine  # no other prose of a report is stored
        title = shorten(printable(diagnosis.opening.title if is_public else ""), _LONGEST_TITLE)
        row = dataclasses.replace(
            _row(diagnosis, name, entry, fix if fix and fix.release else None),
            issue_title=redactor.text(title) if redactor and title else title,
            is_closed=entry.is_closed,
            conclusion=conclusion,
            ran_on=tuple(run.name for run in replay.runs if run.outcome != "not-run") if replay else (),
            why_not_run=entry.replay if isinstance(entry.replay, str) else None,
        )
        added = {
            "source": name,
            "group": row.group,
            "failure": row.failure,
            "probably_fixed_by": to_data(row.probably_fixed_by),
            "worth_posting": conclusion.worth_posting,
        }
        line = _line(diagnosis, added, entry.replay) if with_json else ""
        may_repeat = row.basis == "known-failure" or (row.basis != "alone" and can_have_a_duplicate(diagnosis.report))
        return Triaged(row, line, terms_of(diagnosis, row.basis), may_repeat)
    except InputError as error:
        return unreadable(entry, str(error), redact=redact)
    except Exception as error:
        return unreadable(entry, f"diagtools failed on it: {type(error).__name__}: {error}", redact=redact)


def _line(diagnosis: Diagnosis, added: dict[str, Any], replay: Replay | str | None) -> str:
    document = {**diagnosis.to_dict(), **added}
    del document["conclusion"]  # which is final only once the duplicates are known
    if replay:
        document |= {"replay": replay.to_dict()} if isinstance(replay, Replay) else {"why_not_run": replay}
    return json.dumps(document)


def _row(diagnosis: Diagnosis, name: str, entry: Entry, fix: Fix | None) -> Row:
    report, known = diagnosis.report, diagnosis.explanation
    group, basis = group_of(diagnosis, entry.name)
    error = report.root_error or next(iter(report.errors), None)
    site = crash_site(report)
    headline = shorten(" ".join(error.gist).strip(), _LONGEST_TITLE) if error else ""
    # An `unexpected` finding is on a release that should have the fix already.
    is_behind = known and known.confidence != "unexpected"
    return Row(
        source=printable(name),
        status=diagnosis.status,
        group=group,
        basis=basis,
        title=known.title if known else headline,
        site=f"{site.file}: {site.function}" if site else None,
        facts=_facts(report) | {s.name: s.value for s in diagnosis.clues.changed_settings[:_MOST_SETTINGS]},
        closed_by=known.fixed_in if known and is_behind else {},
        probably_fixed_by=fix,
        error=headline,
        advice=known.advice[0] if known and known.advice else "",
        url=entry.url,
        failure=known.id if known else None,
    )


def _facts(report: Report) -> dict[str, str]:
    system = report.system

    def series(version: str | None, parts: int) -> str:
        return ".".join((version or "").split(".")[:parts])

    versions = {TITLES.get(name, name): system.package(name).value for name in (*TITLES, "torch")}
    facts = {
        "platform": report.platform,
        "GPU": " and ".join(sorted({gpu.name for gpu in report.gpus_in_use})),
        "fabric": fabric_of(report.environment).kind,
        "driver": series(system.driver.value, 1),
        "CUDA": system.torch_cuda.value,
        "Python": series(system.python.value, 2),
        "processor": system.arch.value,
        **{name: (version or "").partition("+")[0] for name, version in versions.items()},
        "architecture": report.setting("architecture").value,
    }
    return {name: value for name, value in facts.items() if value}
