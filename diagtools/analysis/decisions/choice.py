"""One choice that vLLM makes at start-up. Tracing it for a report gives a `Decision`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from diagtools.analysis.decisions.trace import Input, Stage, Walk
from diagtools.facts.fact import Quote
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature


@dataclass(frozen=True)
class Choice:
    """One choice that vLLM makes: its inputs, its steps, and the log lines that show what was chosen."""

    id: str
    title: str
    stages: dict[str, Stage]
    inputs: Callable[[Report, Version], dict[str, Input]]
    walk: Callable[[Walk, Version], str]
    signature: Signature  # matches the log lines that say what was chosen
    observed: Callable[[Quote], str | None]
    logged_as: Callable[[str], str] = str  # how an outcome appears in the log
    weight: Callable[[Quote], int] = lambda quote: 0  # the line with the highest weight wins; in a tie, the last
    detail: Callable[[Walk], str] = lambda walk: walk.outcome
