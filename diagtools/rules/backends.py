"""Which backend vLLM chooses or refuses, and how to ask for another."""

from __future__ import annotations

from collections.abc import Callable

from packaging.version import Version

from diagtools.analysis.decisions import allreduce, attention
from diagtools.analysis.decisions.decide import decide as decide
from diagtools.analysis.decisions.decide import steps_assuming as steps_assuming
from diagtools.analysis.decisions.fallbacks import is_fallback as is_fallback
from diagtools.analysis.decisions.shared_inputs import known as known
from diagtools.analysis.decisions.trace import Step
from diagtools.analysis.matching.failure import Condition
from diagtools.analysis.settings.renamed import ATTENTION_BACKEND, vllm_release
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report

REFUSALS = ("is not valid for this configuration", "No valid attention backend found")
NONE_LEFT = "No valid attention backend"
# The choices that `decide` and `steps_assuming` trace.
ALLREDUCE_CHOICE = allreduce.CHOICE
ATTENTION_CHOICE = attention.CHOICE
NO_TRTLLM = attention.NO  # an answer of the step "trtllm"


def refused_for(reason: str) -> str:
    """Return a pattern for vLLM's refusal, for this reason, of the chosen backend or of every backend.

    When every backend is refused, the reason must be the only one for some backend. Most backends are listed with
    many reasons that do not matter.

    >>> import re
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


def use_backend(name: str, report: Report) -> str:
    """Return the setting that selects this attention backend, as the reporter's vLLM spells both."""
    release = vllm_release(report)
    suffix = "_VLLM_V1" if name == "TRITON_ATTN" and release and release < Version("0.11.0") else ""
    return ATTENTION_BACKEND.write(name + suffix, report, like="0.19.1")


def advise_triton(report: Report, takes: str) -> str:
    """Return the advice to use vLLM's Triton attention backend; `takes` says what that backend supports."""
    unset = "Leave the backend unset, or use" if forced_backend(report).value else "Use"
    return f"{unset} {use_backend('TRITON_ATTN', report)}, which takes {takes}."


def step_condition(step: Step | None, question: str, test: Callable[[str], bool]) -> Condition:
    """Return the condition that a step of a decision's trace passes the test, on every path that reaches it."""
    if step is None:
        return Condition(question, None, note="the trace does not get this far")
    answers = set(map(test, step.possible))
    basis = next((used for used in step.inputs if used.origin == step.origin), None)
    if len(answers) > 1:
        return Condition(question, None, note="it depends on facts that the report does not give")
    return Condition(question, answers.pop(), step.value, step.origin, basis.place if basis else None)
