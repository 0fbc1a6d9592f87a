"""What the rules about an unfit backend share."""

from __future__ import annotations

import re

from packaging.version import Version

from diagtools.analysis.matching.failure import Condition
from diagtools.analysis.settings.renamed import ATTENTION_BACKEND, vllm_release
from diagtools.engines.release_tables import newest_checked
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report

REFUSALS = ("is not valid for this configuration", "No valid attention backend found")
NONE_LEFT = "No valid attention backend"


def refused_for(reason: str) -> str:
    """A pattern for vLLM's refusal of the backend that was asked for, or of every backend.

    In the second the reason must be some backend's only one: most are listed with many that do not matter.
    """
    return (
        rf"is not valid for this configuration\. Reason: \[[^][]{{0,600}}?(?:{reason})"
        rf"|No valid attention backend found for (?:(?!No valid).){{0,4000}}?: \[(?:{reason})\]"
    )


def forced_backend(report: Report) -> Fact:
    fact = ATTENTION_BACKEND.read(report)
    name = (fact.value or "").upper().rpartition(".")[2].removesuffix("_VLLM_V1")
    return Fact(name if name not in ("", "NONE", "AUTO") else None, fact.place, fact.origin)


def model_of(report: Report) -> Fact:
    """Its architecture, or else its name."""
    architecture = report.setting("architecture")
    return architecture if architecture.value else report.setting("model")


def model_condition(question: str, pattern: str, fact: Fact) -> Condition | None:
    """None unless the model fits the pattern."""
    if not re.search(pattern, fact.value or "", re.IGNORECASE):
        return None
    return Condition(question, True, fact.value, "inferred", fact.place, "from the model's name")


def use_backend(name: str, report: Report) -> str:
    """As the reporter's vLLM spells both the setting and the backend."""
    release = vllm_release(report)
    suffix = "_VLLM_V1" if name == "TRITON_ATTN" and release and release < Version("0.11.0") else ""
    return ATTENTION_BACKEND.write(name + suffix, report, like="0.19.1")


def advise_triton(report: Report, takes: str) -> str:
    unset = "Leave the backend unset, or use" if forced_backend(report).value else "Use"
    return f"{unset} {use_backend('TRITON_ATTN', report)}, which takes {takes}."


def unless_changed_since(release: Version) -> list[str]:
    """The caution for a prediction on a release that nobody has checked."""
    newest = newest_checked("vllm")
    if release <= newest:
        return []
    return [f"This was checked up to vLLM {newest}. In {release} it may no longer hold."]
