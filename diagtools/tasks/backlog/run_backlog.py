"""Triage a backlog on all cores, and give each report its next action."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.facts.redact.file_names import name_in_a_list
from diagtools.facts.storage import to_data
from diagtools.tasks.backlog.backlog import Backlog, LikelyPair, Row
from diagtools.tasks.backlog.entries import Entry
from diagtools.tasks.backlog.likely_duplicates import likely_pairs
from diagtools.tasks.backlog.rows import Triaged, triage_entries, unreadable
from diagtools.tasks.backlog.worker_pool import checked_jobs, in_processes
from diagtools.tasks.conclusion.conclude import as_a_duplicate
from diagtools.util.interpreters import usable_cores
from diagtools.util.progress import progress_bar

_BATCH = 32


def run_backlog(
    entries: Sequence[Entry], jobs: int | None, on_line: Callable[[str], None] | None, *, redact: bool, progress: bool
) -> Backlog:
    """Triage the entries in worker processes. `on_line` gets each report's JSON, in the order of the entries."""
    from tqdm import tqdm

    if redact:
        entries = [entry._replace(name=name_in_a_list(entry.name, at)) for at, entry in enumerate(entries, start=1)]
    all_failures()  # here, so that the workers inherit them and a broken plug-in is reported once
    tqdm.monitor_interval = 0  # no thread may be running when the workers fork
    oldest_first = sorted(range(len(entries)), key=lambda place: entries[place].number or 0)
    triaged = in_processes(
        [entries[place] for place in oldest_first],
        functools.partial(triage_entries, redact=redact, with_json=bool(on_line)),
        functools.partial(unreadable, reason="the process that was reading it died", redact=redact),
        jobs=checked_jobs(jobs) or usable_cores(),
        largest_batch=_BATCH,
    )
    rows: list[Row] = []
    terms, waiting = [], {}
    with progress_bar(f"Triaging {len(entries):,} reports", shown=progress, total=len(entries), unit=" reports") as bar:
        for place, one in zip(oldest_first, _with_duplicates(triaged), strict=True):
            waiting[place] = one
            bar.update()
            while len(rows) in waiting:
                row, line, own, _ = waiting.pop(len(rows))
                rows.append(row)
                terms.append(own)
                if on_line:
                    on_line(_with_its_action(line, row))
    # The reports of one known failure read alike even if their bugs differ.
    pairs = sorted(likely_pairs(terms, [row.failure or row.group for row in rows]), key=lambda pair: -pair[2])
    likely = (LikelyPair(rows[one].source, rows[other].source, round(likeness, 2)) for one, other, likeness in pairs)
    return Backlog(tuple(rows), tuple(likely))


def _with_duplicates(oldest_first: Iterable[Triaged]) -> Iterator[Triaged]:
    """The first open report of a group keeps its own action, and the others wait for it."""
    originals: dict[str | None, Row] = {}
    for triaged in oldest_first:
        row = triaged.row
        if row.conclusion and row.next_action and triaged.may_repeat:
            original = originals.setdefault(row.group, row)
            conclusion = as_a_duplicate(row.conclusion, original.reference)
            if original is not row and conclusion is not row.conclusion:
                row = dataclasses.replace(row, conclusion=conclusion, duplicate_of=original.source)
        yield triaged._replace(row=row)


def _with_its_action(line: str, row: Row) -> str:
    """A worker cannot know of duplicates, so these keys are added to its line here."""
    added = {"next_action": row.next_action, "conclusion": to_data(row.conclusion), "duplicate_of": row.duplicate_of}
    return f"{line[:-1]}, {json.dumps(added)[1:]}"
