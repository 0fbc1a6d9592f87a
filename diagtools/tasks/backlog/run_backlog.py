"""Triage a backlog on all cores."""

from __future__ import annotations

import functools
import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from diagtools.analysis.matching.catalogue import all_failures
from diagtools.facts.redact.file_names import name_in_a_list
from diagtools.tasks.backlog.backlog import Backlog, LikelyPair
from diagtools.tasks.backlog.entries import Entry, list_entries
from diagtools.tasks.backlog.likely_duplicates import likely_pairs
from diagtools.tasks.backlog.rows import Triaged, triage_entries, unreadable
from diagtools.util.errors import InputError
from diagtools.util.interpreters import usable_cores
from diagtools.util.progress import progress_bar

_BATCH = 32
_AHEAD = 4  # batches for each worker, so that a slow reader of the output does not fill the memory


def triage_backlog(
    path: str | os.PathLike[str], *, jobs: int | None = None, redact: bool = True, progress: bool = False
) -> Backlog:
    """Triage each file under a folder, or each issue in the JSON of `gh issue list`, and group the duplicates."""
    return run_backlog(list_entries(os.fspath(path)), jobs, None, redact=redact, progress=progress)


def run_backlog(
    entries: Sequence[Entry], jobs: int | None, on_line: Callable[[str], None] | None, *, redact: bool, progress: bool
) -> Backlog:
    """Triage the entries in worker processes. `on_line` gets each report's JSON, in the order of the entries."""
    from tqdm import tqdm

    if jobs is not None and jobs < 1:
        raise InputError("the number of jobs must be 1 or more")
    if redact:
        entries = [entry._replace(name=name_in_a_list(entry.name, at)) for at, entry in enumerate(entries, start=1)]
    all_failures()  # here, so that the workers inherit them and a broken plug-in is reported once
    cores = usable_cores()
    tqdm.monitor_interval = 0  # no thread may be running when the workers fork
    rows, terms = [], []
    with progress_bar(f"Triaging {len(entries):,} reports", shown=progress, total=len(entries), unit=" reports") as bar:
        for row, line, own in _triaged(entries, min(jobs or cores, len(entries)), redact, with_json=bool(on_line)):
            rows.append(row)
            terms.append(own)
            if on_line:
                on_line(line)
            bar.update()
    # The reports of one known failure read alike even if their bugs differ.
    pairs = sorted(likely_pairs(terms, [row.failure or row.group for row in rows]), key=lambda pair: -pair[2])
    likely = (LikelyPair(rows[one].source, rows[other].source, round(likeness, 2)) for one, other, likeness in pairs)
    return Backlog(tuple(rows), tuple(likely))


def _triaged(entries: Sequence[Entry], jobs: int, redact: bool, *, with_json: bool) -> Iterator[Triaged]:
    work = functools.partial(triage_entries, redact=redact, with_json=with_json)
    size = max(1, min(_BATCH, len(entries) // (jobs * _AHEAD)))
    batches = deque(entries[start : start + size] for start in range(0, len(entries), size))
    while batches:
        try:
            yield from _in_a_pool(batches, jobs, work)
        except BrokenProcessPool:
            # Which entry killed its worker is not known, so the next ones are tried alone.
            for entry in batches.popleft():
                try:
                    yield from _in_a_pool(deque([[entry]]), 1, work)
                except BrokenProcessPool:
                    yield unreadable(entry, "the process that was reading it died", redact=redact)


def _in_a_pool(
    batches: deque[Sequence[Entry]], jobs: int, work: Callable[[Sequence[Entry]], list[Triaged]]
) -> Iterator[Triaged]:
    """Yield the results of the batches in order. A batch leaves the queue only once it is done."""
    pool, others = ProcessPoolExecutor(jobs, initializer=_start_worker), multiprocessing.active_children()
    running: deque[Future[list[Triaged]]] = deque()
    try:
        while batches:
            while len(running) < min(jobs * _AHEAD, len(batches)):
                running.append(pool.submit(work, batches[len(running)]))
            done = running.popleft().result()
            batches.popleft()
            yield from done
    except KeyboardInterrupt:
        # A batch of large logs could keep the user waiting for minutes.
        for worker in set(multiprocessing.active_children()) - set(others):
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    gc.freeze()
    gc.set_threshold(200_000)  # a report makes many objects and hardly a cycle


def _end_with_the_parent() -> None:
    """A parent that is killed cannot end its workers, and they would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
