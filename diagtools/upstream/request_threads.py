"""Threads for requests. Unlike a ThreadPoolExecutor's, one that waits on a silent server does not hold up an exit."""

from __future__ import annotations

import functools
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    """A fixed number of daemon threads that share a queue of calls."""

    def __init__(self, count: int) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Call a function on each item, in parallel unless the caller is itself one of the threads."""
        jobs = [(Future[R](), functools.partial(function, item)) for item in items]
        if len(jobs) == 1 or threading.current_thread() in self._threads:
            return [call() for _, call in jobs]
        for job in jobs:
            self._jobs.put(job)
        try:
            return [future.result() for future, _ in jobs]
        except Exception:
            # A call that went on would write into a folder that is gone, or close a client that is in use again.
            wait([future for future, _ in jobs if not future.cancel()])
            raise

    def close(self) -> None:
        """Let each thread end once the queue is empty."""
        for _ in self._threads:
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            future, call = job
            if not future.set_running_or_notify_cancel():
                continue
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)
