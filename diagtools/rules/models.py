"""What a model's name says of its kind and its shape."""

from __future__ import annotations

import re

from diagtools.analysis.matching.failure import Condition
from diagtools.facts.fact import Fact
from diagtools.facts.hybrid_layout import PAGE_LIMIT as PAGE_LIMIT
from diagtools.facts.hybrid_layout import Layout as Layout
from diagtools.facts.hybrid_layout import kernel_page as kernel_page
from diagtools.facts.hybrid_layout import layout as layout
from diagtools.facts.model_shapes import HybridModel as HybridModel
from diagtools.facts.model_shapes import dense_model_named as dense_model_named
from diagtools.facts.model_shapes import fp8_expert_width as fp8_expert_width
from diagtools.facts.model_shapes import hybrid_model_named as hybrid_model_named
from diagtools.facts.report import Report


def model_of(report: Report) -> Fact:
    """Return the model's architecture, or else its name."""
    architecture = report.setting("architecture")
    return architecture if architecture.value else report.setting("model")


def model_condition(question: str, pattern: str, fact: Fact) -> Condition | None:
    """Return a true condition if the model's name matches the pattern, and None otherwise."""
    if not re.search(pattern, fact.value or "", re.IGNORECASE):
        return None
    return Condition(question, True, fact.value, "inferred", fact.place, "from the model's name")
