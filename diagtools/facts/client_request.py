"""What a report asks of its server. It holds the reporter's own words, so it is never stored among the facts."""

from __future__ import annotations

from dataclasses import dataclass

from diagtools.facts.fact import Place


@dataclass(frozen=True)
class ClientRequest:
    """One request. A call of vLLM's `LLM` has the method `CALL`, and the function as its path."""

    method: str
    path: str
    sent: str = ""  # the body, usually JSON
    copies: int = 1  # that are sent at once
    place: Place | None = None  # in the report
    remarks: tuple[str, ...] = ()  # a phrase for each way in which it differs from the reporter's


@dataclass(frozen=True)
class PythonBlock:
    """A block of a report that is a whole Python program."""

    place: Place
    source: str
    is_a_client: bool  # it calls a server, and starts no engine of its own
