"""Helpers for the rules about a backend that does not support the model or the GPU."""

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
    """Return a pattern for vLLM's refusal, for this reason, of the chosen backend or of every backend.

    When every backend is refused, the reason must be the only one for some backend. Most backends are listed with
    many reasons that do not matter.

    >>> pattern = refused_for("too slow")
    >>> bool(re.search(pattern, "X is not valid for this configuration. Reason: ['too old', 'too slow']"))
    True
    >>> bool(re.search(pattern, "No valid attention backend found for cuda. Reasons: {X: [too slow]}"))
    True
    """
    return (
        r"is not valid for this configuration\. Reason: "  # the chosen backend
        rf"\[[^][]{{0,600}}?(?:{reason})"  # anywhere in its list of reasons
        r"|No valid attention backend found for "  # every backend
        r"(?:(?!No valid).){0,4000}?"  # within this one message
        rf": \[(?:{reason})\]"  # the only reason in a list
    )


def forced_backend(report: Report) -> Fact:
    """Return the attention backend that the user chose, by its short upper-case name; no value for `auto`."""
    fact = ATTENTION_BACKEND.read(report)
    name = (fact.value or "").upper().rpartition(".")[2].removesuffix("_VLLM_V1")
    return Fact(name if name not in ("", "NONE", "AUTO") else None, fact.place, fact.origin)


def model_of(report: Report) -> Fact:
    """Return the model's architecture, or else its name."""
    architecture = report.setting("architecture")
    return architecture if architecture.value else report.setting("model")


def model_condition(question: str, pattern: str, fact: Fact) -> Condition | None:
    """Return a true condition if the model's name matches the pattern, and None otherwise."""
    if not re.search(pattern, fact.value or "", re.IGNORECASE):
        return None
    return Condition(question, True, fact.value, "inferred", fact.place, "from the model's name")


def use_backend(name: str, report: Report) -> str:
    """Return the setting that selects this attention backend, as the reporter's vLLM spells both."""
    release = vllm_release(report)
    suffix = "_VLLM_V1" if name == "TRITON_ATTN" and release and release < Version("0.11.0") else ""
    return ATTENTION_BACKEND.write(name + suffix, report, like="0.19.1")


def advise_triton(report: Report, takes: str) -> str:
    """Return the advice to use vLLM's Triton attention backend; `takes` says what that backend supports."""
    unset = "Leave the backend unset, or use" if forced_backend(report).value else "Use"
    return f"{unset} {use_backend('TRITON_ATTN', report)}, which takes {takes}."


def unless_changed_since(release: Version) -> list[str]:
    """Return a caution if this vLLM release is newer than the newest that we have checked."""
    newest = newest_checked("vllm")
    if release <= newest:
        return []
    return [f"This was checked up to vLLM {newest}. In {release} it may no longer be true."]
