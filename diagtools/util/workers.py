"""Worker processes that end with their parent, and a map over them for a stream that is too large to hold."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from typing import Any, TypeVar

from diagtools.util.errors import InputError
from diagtools.util.interpreters import usable_cores

Item = TypeVar("Item")
Made = TypeVar("Made")
_MOST_WORKERS = 4  # beyond these, the parent's own share of the work sets the time
_WORTH_WORKERS = 3  # items
_work: Callable[[Any], Any]  # in a worker of `on_all_cores`


def start_worker() -> None:
    """Prepare this process to be a pool's worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()


def _end_with_the_parent() -> None:
    """A parent that is killed cannot end its workers, and they would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def on_all_cores(work: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[tuple[Item, Made]]:
    """Yield each item with what `work` makes of it, in order. Only a few items are held at a time.

    The workers are forked, so `work` sees this process as it is now, and must change nothing in it.
    """
    rest = iter(items)
    first = list(islice(rest, _WORTH_WORKERS))
    jobs = min(usable_cores(), _MOST_WORKERS)
    if len(first) < _WORTH_WORKERS or jobs == 1 or sys.platform != "linux":  # elsewhere a fork is not safe
        yield from ((item, work(item)) for item in chain(first, rest))
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start_with, (work,))
    try:
        yield from in_order(pool, _do, chain(first, rest), ahead=2 * jobs)
    except BrokenProcessPool as error:
        raise InputError("a worker process was killed, perhaps for lack of memory") from error
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(
    pool: Executor, work: Callable[[Item], Made], items: Iterable[Item], *, ahead: int
) -> Iterator[tuple[Item, Made]]:
    """Yield each item with what the pool makes of it. Unlike `Executor.map`, it takes only a few items ahead."""
    running: deque[tuple[Item, Future[Made]]] = deque()
    for item in items:
        running.append((item, pool.submit(work, item)))
        if len(running) > ahead:
            oldest, made = running.popleft()
            yield oldest, made.result()
    for item, made in running:
        yield item, made.result()


def _start_with(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    start_worker()


def _do(item: Any) -> Any:
    return _work(item)
