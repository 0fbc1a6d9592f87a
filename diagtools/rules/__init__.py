"""All that a failure is written with, bundled or not. These names are public, and the docs explain them.

The modules of this package hold what several rules of one topic share.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from diagtools.analysis.conditions.questions import all_hold, error_matching, gpu_condition, holding, may_predict
    from diagtools.analysis.matching.failure import (
        Assessment,
        Condition,
        CrashSite,
        Failure,
        GpuScenario,
        LaunchScenario,
        Scenario,
    )
    from diagtools.analysis.matching.sighting import Sighting, raised_in, sight
    from diagtools.engines.versions import Affected
    from diagtools.facts.fact import UNKNOWN, Fact, Quote
    from diagtools.facts.logged_error import Error, Frame
    from diagtools.facts.report import Report
    from diagtools.facts.signature import Signature
    from diagtools.harness.sandbox import NotAffectedError, NotApplicableError, Sandbox
    from diagtools.upstream.build import UnavailableError
    from diagtools.upstream.observation import Observation, call_with_known
    from diagtools.util.text import code, listing

__all__ = [
    "UNKNOWN",
    "Affected",
    "Assessment",
    "Condition",
    "CrashSite",
    "Error",
    "Fact",
    "Failure",
    "Frame",
    "GpuScenario",
    "LaunchScenario",
    "NotAffectedError",
    "NotApplicableError",
    "Observation",
    "Quote",
    "Report",
    "Sandbox",
    "Scenario",
    "Sighting",
    "Signature",
    "UnavailableError",
    "all_hold",
    "call_with_known",
    "code",
    "error_matching",
    "gpu_condition",
    "holding",
    "listing",
    "may_predict",
    "raised_in",
    "sight",
]

# Imported on first use: a reproducer imports this module on an interpreter that has only torch.
_NAMES_IN = {
    "analysis.conditions.questions": ("all_hold", "error_matching", "gpu_condition", "holding", "may_predict"),
    "analysis.matching.failure": (
        "Assessment",
        "Condition",
        "CrashSite",
        "Failure",
        "GpuScenario",
        "LaunchScenario",
        "Scenario",
    ),
    "analysis.matching.sighting": ("Sighting", "raised_in", "sight"),
    "engines.versions": ("Affected",),
    "facts.fact": ("UNKNOWN", "Fact", "Quote"),
    "facts.logged_error": ("Error", "Frame"),
    "facts.report": ("Report",),
    "facts.signature": ("Signature",),
    "harness.sandbox": ("NotAffectedError", "NotApplicableError", "Sandbox"),
    "upstream.build": ("UnavailableError",),
    "upstream.observation": ("Observation", "call_with_known"),
    "util.text": ("code", "listing"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_IN.items():
        if name in names:
            return getattr(importlib.import_module(f"diagtools.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
