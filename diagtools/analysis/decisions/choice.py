"""One choice that vLLM makes at start-up. Traced for a report, it gives a Decision."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from diagtools.analysis.decisions.trace import Input, Stage, Walk
from diagtools.facts.fact import Quote
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature

V = functools.cache(Version)


@dataclass(frozen=True)
class Choice:
    id: str
    title: str
    stages: dict[str, Stage]
    inputs: Callable[[Report, Version], dict[str, Input]]
    walk: Callable[[Walk, Version], str]
    signature: Signature  # of the log lines that say what was chosen
    observed: Callable[[Quote], str | None]
    logged_as: Callable[[str], str] = str  # what the log shows of an outcome
    weight: Callable[[Quote], int] = lambda quote: 0  # the heaviest line counts, and of equals the last
    detail: Callable[[Walk], str] = lambda walk: walk.outcome
