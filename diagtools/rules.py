"""What a failure of your own is written with. These names are public; docs/own-failures.md explains them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from diagtools.analysis.matching.failure import Assessment, Condition, Failure, LaunchScenario, Scenario
    from diagtools.analysis.matching.sighting import raised_in, sight
    from diagtools.engines.versions import Affected
    from diagtools.facts.report import Report
    from diagtools.facts.signature import Signature
    from diagtools.harness.sandbox import NotApplicableError, Sandbox
    from diagtools.upstream.observation import Observation
    from diagtools.util.text import code

__all__ = [
    "Affected",
    "Assessment",
    "Condition",
    "Failure",
    "LaunchScenario",
    "NotApplicableError",
    "Observation",
    "Report",
    "Sandbox",
    "Scenario",
    "Signature",
    "code",
    "raised_in",
    "sight",
]

# Imported on first use: a reproducer imports this module on an interpreter that has only torch.
_HOMES = {
    "Affected": "engines.versions",
    "Assessment": "analysis.matching.failure",
    "Condition": "analysis.matching.failure",
    "Failure": "analysis.matching.failure",
    "LaunchScenario": "analysis.matching.failure",
    "NotApplicableError": "harness.sandbox",
    "Observation": "upstream.observation",
    "Report": "facts.report",
    "Sandbox": "harness.sandbox",
    "Scenario": "analysis.matching.failure",
    "Signature": "facts.signature",
    "code": "util.text",
    "raised_in": "analysis.matching.sighting",
    "sight": "analysis.matching.sighting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"diagtools.{_HOMES[name]}"), name)
