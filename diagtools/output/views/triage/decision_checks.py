"""What both the words and the chart of a decision ask of it."""

from __future__ import annotations

from diagtools.analysis.decisions.attention import OVER_LIMIT
from diagtools.analysis.decisions.decide import Decision
from diagtools.analysis.decisions.trace import Step


def is_certain(step: Step) -> bool:
    """Return whether a decision always reaches this step, and its answer is known."""
    return step.reached == "always" and step.value is not None


def is_bound_to_fail(decision: Decision) -> bool:
    """Return whether a trace ends in a crash or an error, or gives the kernel a page that it refuses."""
    page = decision.step("page")
    return decision.predicted in ("crash", "error") or bool(page and OVER_LIMIT in (page.value or ""))
