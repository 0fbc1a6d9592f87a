"""What a run was given to do, and what came back."""

from __future__ import annotations

import http
from dataclasses import dataclass, field
from typing import Any, Literal

Origin = Literal[
    "probe",
    "made-up",  # for a report that has no request
    "report",
    "given",  # with `--request`
    "client",  # a script, or the user's own tool
]


@dataclass(frozen=True)
class Exchange:
    """One request to the simulated engine. A call of `LLM(...)` has the method `CALL`, and the function as its path."""

    method: str
    path: str
    sent: str  # as JSON
    status: int | None  # None if no answer came
    body: str = ""  # of the answer; a stream has all its chunks
    prompt: str | None = None  # as the scheduler got it; None if it got none, or several requests came at once
    sampling: dict[str, Any] = field(default_factory=dict)  # likewise
    answer: dict[str, str] = field(default_factory=dict)  # each field as JSON, with chunks joined, and no id or time
    origin: Origin = "probe"
    copies: int = 1  # that were sent at once; the answer is the worst of theirs
    is_cut: bool = False  # the connection broke during the answer
    has_failed: bool = False  # the run's error came during this request
    seconds: float | None = None
    where: str | None = None  # in the report: `line 12`
    remarks: tuple[str, ...] = ()  # a phrase for each way in which it differs from the reporter's

    @property
    def name(self) -> str:
        """Its method and path."""
        return self.path if self.method == "CALL" else f"{self.method} {self.path}"

    @property
    def is_ours(self) -> bool:
        """Whether nobody asked for it."""
        return self.origin in ("probe", "made-up")

    @property
    def is_refused(self) -> bool:
        """Whether its status is 4xx."""
        return http.HTTPStatus.BAD_REQUEST <= (self.status or 0) < http.HTTPStatus.INTERNAL_SERVER_ERROR

    @property
    def is_answered(self) -> bool:
        """Whether a whole answer came, and not one of 5xx."""
        return self.status is not None and self.status < http.HTTPStatus.INTERNAL_SERVER_ERROR and not self.is_cut


@dataclass(frozen=True)
class ScriptEnd:
    """How a script or a client ended."""

    status: int | None  # None if it did not end; below 0 for a signal
    printed: str = ""
    is_a_client: bool = False


@dataclass(frozen=True)
class ListedBlock:
    """A Python block of the report. Its text is not kept."""

    number: int
    where: str
    lines: int
    is_a_client: bool
    has_run: bool = False


@dataclass(frozen=True)
class Said:
    """What the model was told to write."""

    text: str
    where: str | None = None  # in the report; None if the user gave it


@dataclass(frozen=True)
class Difference:
    """One thing in which the answers of some runs differ."""

    what: str  # `status`, `prompt`, `sampling.top_p`, `printed`, or a field of the answer
    request: int | None  # its place among a run's `requests`; None for what a script printed
    runs: tuple[int, ...]
    values: tuple[str | None, ...]  # one for each of those runs, as JSON; None where it has none
