"""FlashInfer's fused all-reduce: on or off, its size limit, its backend, and what becomes of it without multicast."""

from __future__ import annotations

import re

from packaging.version import Version

from diagtools.analysis.decisions import shared_inputs
from diagtools.analysis.decisions.choice import Choice
from diagtools.analysis.decisions.trace import Input, Stage, Walk
from diagtools.analysis.settings.renamed import ALLREDUCE_BACKEND, FUSE_ALLREDUCE
from diagtools.engines.decision_table import look_up
from diagtools.facts.fact import Fact, Quote
from diagtools.facts.multicast import multicast_of
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.util.text import code, listing

# The layers of these models ask for the workspace themselves, whatever the compiler pass is set to.
_ALWAYS_FUSED = re.compile(r"minimax[-_]?m3|deepseek[-_]?v3[._]?2", re.IGNORECASE)
_ALWAYS_FUSED_FROM = Version("0.25.1")  # read by hand, since no probe builds a model
_PASS = "compilation_config.pass_config."
KEPT_NULL, FALLS_BACK, GIVES_UP, NEEDS_NONE = "null pointer kept", "falls back", "gives up", "needs none"
_FALLBACKS = {"crash": KEPT_NULL, "trtllm": FALLS_BACK, "off": GIVES_UP}  # by the outcome
STAGES = {
    "parallel": Stage("Is tensor parallel size over 1?", ("yes", "no")),
    "fusion": Stage("Is all-reduce fusion on?", ("yes", "no")),
    "limit": Stage("Up to what size is it fused?"),
    "backend": Stage("Which backend is tried?", ("mnnvl", "trtllm")),
    "nodes": Stage("Can it reach every rank?", ("yes", "no")),
    "multicast": Stage("Is there NVLink multicast?", ("yes", "no")),
    "fallback": Stage("What happens without it?", (KEPT_NULL, FALLS_BACK, GIVES_UP, NEEDS_NONE)),
}


def is_always_fused(report: Report) -> bool:
    """Return whether the report's model fuses its all-reduces even with the compiler pass off."""
    return bool(_ALWAYS_FUSED.search(f"{report.setting('model').value} {report.setting('architecture').value}"))


def _inputs(report: Report, release: Version) -> dict[str, Input]:
    def several(label: str, fact: Fact) -> Input:
        ask = "Ask how many nodes the deployment has."
        return (
            shared_inputs.known(label, fact, fact.number > 1) if fact.number else Input(label, fact, (False, True), ask)
        )

    multicast, model = multicast_of(report), report.setting("model")
    states = (multicast.value == "present",) if multicast.value else (True, False)
    mode = report.setting("compilation_config.mode")
    size = report.setting(_PASS + "fi_allreduce_fusion_max_size_mb")
    backend = ALLREDUCE_BACKEND.read(report)
    has_hisparse = any("hisparse_config" in name for name in report.settings)
    hisparse = Fact("set") if has_hisparse else Fact("not set", origin="default")
    return {
        "tp": shared_inputs.parallel_size(report, "tensor", (2, 4, 8)),
        "dp": shared_inputs.number(report, "data_parallel_size", 1, (2,)),
        "pp": shared_inputs.number(report, "pipeline_parallel_size", 1, (2,)),
        "eager": shared_inputs.switch(report, "enforce_eager"),
        "level": shared_inputs.number(report, "optimization_level", 2, (0,)),
        "compiled": shared_inputs.given("compilation mode", mode, True, (False,), _is_compiled),
        "fuse": shared_inputs.switch(report, FUSE_ALLREDUCE, None),
        "invariant": shared_inputs.switch(report, "VLLM_BATCH_INVARIANT"),
        "always_fused": shared_inputs.known("model", model, is_always_fused(report)),
        "gpu": shared_inputs.capability(report),
        "flashinfer": shared_inputs.flashinfer(report, release),
        "usable": shared_inputs.flashinfer_can_build(report, release),
        "size": shared_inputs.given("fi_allreduce_fusion_max_size_mb", size, None, (), _megabytes),
        "backend": shared_inputs.given(ALLREDUCE_BACKEND.names[0], backend, None, ("mnnvl", "trtllm")),
        "hisparse": shared_inputs.known("HiSparse", hisparse, has_hisparse),
        "nodes": several("nodes", report.nodes),
        "group_nodes": several("nodes of one TP group", report.group_nodes),
        "multicast": Input("multicast", multicast, states, shared_inputs.ASK_DUMP + " It asks the driver."),
    }


def _is_compiled(mode: Fact) -> bool:
    return (mode.value or "").upper() not in ("0", "NONE")


def _megabytes(fact: Fact) -> float | None:
    return float(fact.value or "") if re.fullmatch(r"\d{1,6}(\.\d+)?", fact.value or "") else None


def _walk(walk: Walk, release: Version) -> str:
    if not walk.yes("parallel", walk["tp"] > 1):
        return "off"
    if not walk.yes("fusion", _fusion_is_on(walk, release)):
        if look_up("allreduce runs unfused by default", release) == "yes":
            walk.notes.append(
                "FlashInfer's unfused all-reduce may still run, unless `VLLM_ALLREDUCE_USE_FLASHINFER=0`."
            )
        return "off"
    if walk.answer("limit", _size_limit(walk, release)) == "no entry":
        return "off"
    first = walk.ask("allreduce first backend", release)
    if first == "refused":
        walk.answer("backend", walk["backend"])
        names = sorted(look_up("allreduce backend names", release).split())
        walk.notes.append(f"vLLM takes only {listing(map(code, names))} for the all-reduce backend.")
        return "error"
    walk.answer("backend", first)
    if stopped := _stopped_across_nodes(walk, release):
        return stopped
    return _with_or_without_multicast(walk, release, first)


def _fusion_is_on(walk: Walk, release: Version) -> bool:
    if release >= _ALWAYS_FUSED_FROM and walk.peek("always_fused"):
        return walk["always_fused"] and walk["flashinfer"] is not None
    if walk["eager"] or not walk["compiled"] or walk["fuse"] is False:
        return False
    if walk["fuse"] is None and walk.ask("allreduce is fused by default", release) == "no":
        return False
    if walk["level"] == 0:
        return False  # nothing is compiled
    return walk["flashinfer"] is not None


def _size_limit(walk: Walk, release: Version) -> str:
    """Return the largest all-reduce that vLLM fuses, or "no entry" if it has none for this set-up."""
    limit = walk.ask("allreduce limit", release, size_is_set=lambda: walk.peek("size") is not None)
    if limit == "as set":
        return f"{walk['size']:g} MiB"
    return limit if limit == "no entry" else f"{limit} MiB"


def _stopped_across_nodes(walk: Walk, release: Version) -> str | None:
    """Return the outcome if the backend cannot reach every rank."""
    answer = walk.ask("allreduce across nodes", release)
    if answer == "also tries trtllm":
        walk.notes.append("This release also asks for a TRTLLM workspace, and turns fusion off if that fails.")
    if walk.yes("nodes", answer in ("goes on", "also tries trtllm")):
        return None
    if answer == "tries trtllm":
        walk.notes.append("This release tries TRTLLM, which cannot span nodes. We have not seen what happens next.")
        return "unknown"
    if answer == "error":
        walk.notes.append("vLLM raises `ValueError`: the `trtllm` all-reduce backend cannot span nodes.")
    return answer


def _with_or_without_multicast(walk: Walk, release: Version, first: str) -> str:
    if walk.ask("allreduce needs multicast", release, first=lambda: first, factory=lambda: _factory(walk)) == "no":
        walk.answer("fallback", NEEDS_NONE)
        return first
    if walk.yes("multicast", walk["multicast"]):
        return first
    outcome = walk.ask("allreduce without multicast", release, factory=lambda: _factory(walk))
    walk.answer("fallback", _FALLBACKS.get(outcome, outcome))
    return outcome


def _factory(walk: Walk) -> str:
    """Return what FlashInfer's workspaces do without multicast. It is read by hand, since they need the driver."""
    if walk["flashinfer"] < Version("0.6.10"):
        return "both raise"
    return "mnnvl is null" if walk["flashinfer"] < Version("0.6.15") else "mnnvl raises"


_WORKSPACE = r"FlashInfer (?:Allreduce norm fusion workspace with|All Reduce workspace:) backend="
# Matches: Initialized FlashInfer Allreduce norm fusion workspace with backend=trtllm
_MADE = rf"Initialized {_WORKSPACE}(?P<backend>mnnvl|trtllm)"
# Matches: Failed to initialize FlashInfer All Reduce workspace: backend=mnnvl
_GIVEN_UP = "|".join(
    (
        rf"Failed to initialize {_WORKSPACE}",
        r"AllReduce fusion pass is disabled",
        r"Flashinfer allreduce fusion is not supported",
        r"Failed to initialize Flashinfer allreduce workspace\. Flashinfer allreduce-norm fusion",
    )
)


def _observed(quote: Quote) -> str | None:
    if made := re.match(_MADE, quote.text):
        return made["backend"]
    return "off" if re.match(_GIVEN_UP, quote.text) else None


CHOICE = Choice(
    "allreduce",
    "All-reduce",
    STAGES,
    _inputs,
    _walk,
    signature=Signature(
        "allreduce-chosen",
        ("norm fusion", "All Reduce workspace:", "fusion pass is disabled", "fusion is not supported"),
        f"^(?:{_MADE}|{_GIVEN_UP})",
    ),
    observed=_observed,
    logged_as=lambda outcome: "mnnvl" if outcome == "crash" else outcome,  # the workspace comes up, and faults later
)
