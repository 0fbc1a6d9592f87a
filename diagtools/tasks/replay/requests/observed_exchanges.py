"""The requests of a run and the end of its script, from what its processes reported."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from diagtools.tasks.replay.requests.answer_fields import fields_of
from diagtools.tasks.replay.requests.exchange import Exchange, ScriptEnd
from diagtools.tasks.replay.requests.workload import Workload
from diagtools.tasks.replay.run.observed import Observed


def exchanges_of(observed: Observed, workload: Workload) -> tuple[Exchange, ...]:
    """Return every request in the order in which it was sent."""
    exchanges = []
    for number, seen in sorted(observed.exchanges.items()):
        exchange = replace(seen, answer=fields_of(seen.path, seen.body))
        if number <= len(workload.requests):
            request = workload.requests[number - 1]
            where = f"line {request.place.line}" if request.place and workload.origin == "report" else None
            exchange = replace(exchange, where=where, remarks=request.remarks)
        exchanges.append(exchange)
    return tuple(exchanges)


def request_of(error: dict[str, Any], requests: Sequence[Exchange]) -> Exchange | None:
    """Return the request during which an error came."""
    return requests[error["request"] - 1] if 0 < error["request"] <= len(requests) else None


def worth_showing(requests: Sequence[Exchange], failed: int | None) -> tuple[Exchange, ...]:
    """Mark the request of this number. After someone else's requests, a probe that was answered is left out."""
    marked = [replace(one, has_failed=True) if number == failed else one for number, one in enumerate(requests, 1)]
    if len(marked) > 1 and marked[-1].origin == "probe" and not marked[-1].has_failed:
        is_of_no_note = marked[-1].status == 200 or any(one.has_failed for one in marked)
        return tuple(marked[:-1] if is_of_no_note else marked)
    return tuple(marked)


def script_of(observed: Observed, workload: Workload) -> ScriptEnd | None:
    """Return how the script or the client ended, if there is one."""
    if workload.script is None and workload.client is None:
        return None
    return ScriptEnd(observed.main.facts.get("script_status"), "".join(observed.printed), workload.client is not None)
