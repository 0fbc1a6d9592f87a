"""Cut down the requests of a failing launch, for as long as it fails in the same way.

A start costs seconds and a request next to nothing. So one run gets many smaller requests, the smallest first, and the
one during which the error comes is kept.
"""

from __future__ import annotations

import heapq
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from diagtools.facts.client_request import ClientRequest
from diagtools.tasks.replay.replay import Run

_MOST_ROUNDS, _MOST_AT_ONCE, _SHORT_TEXT, _DEEPEST = 12, 60, 16, 6
_NAMES_A_PART = ("model", "role", "type")
Send = Callable[[Sequence[ClientRequest]], tuple[Run, bool]]  # gives the run, and whether it fails in the same way


def smallest_request(run: Run, send: Send) -> tuple[ClientRequest, Run] | None:
    """Return the smallest request that fails alone as `run` did, and its run. None if no request does so alone."""
    failed = _failed_place(run)
    if failed is None or run.requests[failed].origin == "probe":
        return None
    whole = run.requests[failed]
    best = ClientRequest(whole.method, whole.path, whole.sent, whole.copies)
    tried = set[ClientRequest]()
    alone, fails = (run, True) if failed == 0 else send([best])
    if not fails:
        return None
    for _ in range(_MOST_ROUNDS):
        untried = set(_smaller_requests(best)) - tried
        smaller = heapq.nsmallest(_MOST_AT_ONCE, untried, key=lambda one: (len(one.sent), one.sent))
        if not smaller:
            break
        round_run, has_the_error = send(smaller)
        place = _failed_place(round_run)
        sent = len(round_run.requests) if place is None else place + 1
        tried.update(smaller[:sent] or smaller)
        if has_the_error and place is not None and place < len(smaller):
            # The requests before it may have had a part in the error.
            again, has_the_error = (round_run, True) if place == 0 else send([smaller[place]])
            if has_the_error:
                best, alone = smaller[place], again
    return best, alone


def _failed_place(run: Run) -> int | None:
    return next((place for place, request in enumerate(run.requests) if request.has_failed), None)


def _smaller_requests(request: ClientRequest) -> Iterator[ClientRequest]:
    if request.copies > 1:
        yield replace(request, copies=1)
    try:
        body = json.loads(request.sent)
    except ValueError:
        return
    for smaller in _smaller(body, 0):
        if request.method != "CALL" or smaller.keys() & {"prompts", "messages"}:
            yield replace(request, sent=json.dumps(smaller, ensure_ascii=False))


def _smaller(value: Any, depth: int) -> Iterator[Any]:
    """Yield the value with one part, or one half of its parts, taken out."""
    if isinstance(value, str) and len(value) > _SHORT_TEXT and not value.startswith("data:"):
        yield from ("Hello", value[: len(value) // 2], value[len(value) // 2 :])
    elif isinstance(value, list) and depth < _DEEPEST:
        half = len(value) // 2
        if half:
            yield from (value[:1], value[-1:], value[:half], value[half:])
        for place, item in enumerate(value if len(value) <= _MOST_AT_ONCE else ()):
            if half:
                yield [*value[:place], *value[place + 1 :]]
            yield from ([*value[:place], less, *value[place + 1 :]] for less in _smaller(item, depth + 1))
    elif isinstance(value, dict) and depth < _DEEPEST:
        spare = [name for name in value if name not in _NAMES_A_PART]
        half = len(spare) // 2
        for gone in (spare[:half], spare[half:], spare[1:], spare[2:], *([name] for name in spare)):
            if gone:
                yield {name: item for name, item in value.items() if name not in gone}
        for name in spare:
            yield from ({**value, name: less} for less in _smaller(value[name], depth + 1))
