"""Do the same work for many items in worker processes. One that kills its worker costs only itself."""

from __future__ import annotations

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from diagtools.util.errors import InputError
from diagtools.util.workers import in_order, start_worker

Item = TypeVar("Item")
Made = TypeVar("Made")
_AHEAD = 4  # batches for each worker, so that a slow reader of the output does not fill the memory


def checked_jobs(jobs: int | None) -> int | None:
    """Return the number of jobs that the user asks for. Raises InputError if it is under 1."""
    if jobs is not None and jobs < 1:
        raise InputError("the number of jobs must be 1 or more")
    return jobs


def in_processes(
    items: Sequence[Item],
    work: Callable[[Sequence[Item]], list[Made]],
    if_it_dies: Callable[[Item], Made],
    *,
    jobs: int,
    largest_batch: int,
) -> Iterator[Made]:
    """Yield what `work` makes of each item, in their order."""
    size = max(1, min(largest_batch, len(items) // (jobs * _AHEAD)))
    batches = deque(items[start : start + size] for start in range(0, len(items), size))
    while batches:
        try:
            yield from _in_a_pool(batches, min(jobs, len(batches)), work)
        except BrokenProcessPool:
            # Which item killed its worker is not known, so the next ones are tried alone.
            for item in batches.popleft():
                try:
                    yield from _in_a_pool(deque([[item]]), 1, work)
                except BrokenProcessPool:
                    yield if_it_dies(item)


def _in_a_pool(
    batches: deque[Sequence[Item]], jobs: int, work: Callable[[Sequence[Item]], list[Made]]
) -> Iterator[Made]:
    """Yield the results of the batches in order. A batch leaves the queue only once it is done."""
    others = multiprocessing.active_children()
    pool = ProcessPoolExecutor(jobs, initializer=start_worker)
    try:
        for _, done in in_order(pool, work, list(batches), ahead=jobs * _AHEAD):
            batches.popleft()
            yield from done
    except KeyboardInterrupt:
        # A batch of large logs could keep the user waiting for minutes.
        for worker in set(multiprocessing.active_children()) - set(others):
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
