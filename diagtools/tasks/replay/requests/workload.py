"""What a replay gives the engine to do: the report's requests, the user's, a client, a script, or our own."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from diagtools.analysis.clues.crash import phase_of
from diagtools.analysis.clues.refusal import BY_THE_PARSER
from diagtools.facts.client_request import ClientRequest
from diagtools.facts.report import Report
from diagtools.ingest.parse.requests.in_sources import Asked
from diagtools.tasks.replay.replayed_launch import ReplayedLaunch
from diagtools.tasks.replay.requests.exchange import Origin
from diagtools.tasks.replay.sandbox.confined_run import why_no_sandbox
from diagtools.util.text import code, listing

_MOST_REQUESTS = 8
# These hold a pickle, a template or the name of a class, and a report's code runs only when the user asks.
_CODE = re.compile(r"custom_logit_processor|logits_processors|chat_template|serialized_\w+|\w*pickle\w*|worker_cls")
_RUNS_CODE = re.compile(r"collective_rpc|from_tensor|from_ipc")
# Each kind of request that we make up, and the words of a launch or a crash that call for it.
_MADE_UP = {
    "chat": "",
    "stream": "",
    "tools": r"tool|function_call",
    "structured": r"grammar|guided|structured|constrained|json|outlines",
    "logprobs": r"logprob",
    "long": r"schedul|prefill|chunk|cache|attention|context|model_len|runner",
    "several": r"schedul|batch|cache|sampl|runner|parallel|speculative",
}


@dataclass(frozen=True)
class Workload:
    """The same for every run of a replay. With nothing in it, the engine gets the probe alone."""

    requests: tuple[ClientRequest, ...] = ()
    origin: Origin = "given"  # of those
    made_up: tuple[str, ...] = ()  # the kinds of request that follow the probe
    say: str | None = None
    script: str | None = None  # its source
    client: str | None = None
    serves: bool = False

    @property
    def is_a_strangers(self) -> bool:
        """Whether it needs the sandbox. A request can hold code too."""
        return bool(self.requests or self.serves) or (self.script, self.client) != (None, None)

    def is_offline(self, launch: ReplayedLaunch) -> bool:
        """Say whether it is for `LLM(...)`, and not for a server."""
        if self.requests:
            return self.requests[0].method == "CALL"
        return launch.offline and self.client is None and not self.serves

    def for_the_child(self) -> dict[str, Any]:
        """Return it as a part of a job."""
        requests = [
            {"method": one.method, "path": one.path, "sent": one.sent, "copies": one.copies, "origin": self.origin}
            for one in self.requests
        ]
        return {**vars(self), "requests": requests}


def with_the_reports(
    workload: Workload, asked: Asked, report: Report, launch: ReplayedLaunch, notes: list[str]
) -> Workload:
    """Fill in what the user has not given: the report's requests and its model's output, or requests of our own."""
    if workload.script is None and workload.say is None and asked.output:
        workload = replace(workload, say=asked.output[1])
    if workload.is_a_strangers or _fails_to_start(report):
        return workload
    requests = _sendable(asked, launch, notes)
    if not asked.requests and not asked.unread and "request" in report.enclosures:
        notes.append("The report seems to hold a request, but none was read. `--request` gives one.")
    if any(request.sent for request in requests):
        return replace(workload, requests=requests, origin="report")
    return replace(workload, requests=requests, origin="report", made_up=_kinds_for(report, launch.options))


def _fails_to_start(report: Report) -> bool:
    """A request can say nothing of such a crash. A module may be imported for the first request, though."""
    error = report.root_error
    if error is None:
        return False
    if any(frame.function in ("run_asgi", "handle_generate_request") for frame in error.frames):
        return False
    return bool(BY_THE_PARSER.search(error.message)) or phase_of(report) not in (None, "serving")


def _sendable(asked: Asked, launch: ReplayedLaunch, notes: list[str]) -> tuple[ClientRequest, ...]:
    notes += [
        f"The request on line {place.line} could not be read. `--request` gives it." for place in asked.unread[:3]
    ]
    if asked.requests and (cause := why_no_sandbox()):
        notes.append(f"The report's request was not sent, since that needs the sandbox, and {cause}.")
        return ()
    if asked.requests and launch.options.get("disaggregation_mode") in ("prefill", "decode"):
        notes.append("The report's request was not sent, since it needs a router and the other half of the pair.")
        return ()
    requests = [request for request in asked.requests if not _RUNS_CODE.search(request.path)]
    if len(requests) < len(asked.requests):
        notes.append("A request that hands the engine code was not sent. `--request` sends it.")
    # One run has a server or an `LLM(...)`, and not both.
    fitting = [request for request in requests if (request.method == "CALL") == launch.offline] or requests
    if len(fitting) > _MOST_REQUESTS:
        notes.append(f"Of the report's {len(fitting)} requests, the first {_MOST_REQUESTS} were sent.")
    return tuple(map(_without_code, fitting[:_MOST_REQUESTS]))


def _without_code(request: ClientRequest) -> ClientRequest:
    dropped: list[str] = []

    def kept(members: dict[str, Any]) -> dict[str, Any]:
        dropped.extend(
            name for name, value in members.items() if _CODE.fullmatch(name) and isinstance(value, str | list)
        )
        return {name: value for name, value in members.items() if name not in dropped}

    body = json.loads(request.sent or "null", object_hook=kept)
    if not dropped:
        return request
    remark = f"{listing(code(name, 40) for name in dict.fromkeys(dropped))} left out, since that is code"
    return replace(request, sent=json.dumps(body, ensure_ascii=False), remarks=(*request.remarks, remark))


def _kinds_for(report: Report, options: Mapping[str, str]) -> tuple[str, ...]:
    """With no traceback to go by, all are sent, but for tools if the launch has no parser for them."""
    frames: Sequence[Any] = report.root_error.frames if report.root_error else ()
    words = " ".join([*options, *(f"{frame.file} {frame.function}" for frame in frames[-6:])])
    return tuple(
        kind for kind, pattern in _MADE_UP.items() if re.search(pattern, words) or not (frames or kind == "tools")
    )
