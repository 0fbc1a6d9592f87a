"""FlashInfer's fused all-reduce: on or off, its size limit, its backend, and what becomes of it without multicast."""

from __future__ import annotations

import re

from packaging.version import Version

from diagtools.analysis.decisions import shared_inputs
from diagtools.analysis.decisions.choice import Choice, V
from diagtools.analysis.decisions.trace import Input, Stage, Walk
from diagtools.analysis.settings.renamed import ALLREDUCE_BACKEND, FUSE_ALLREDUCE
from diagtools.facts.fact import Fact, Quote
from diagtools.facts.multicast import multicast_of
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature

# The layers of these models ask for the workspace themselves, whatever the compiler pass is set to.
_ALWAYS_FUSED = re.compile(r"minimax[-_]?m3|deepseek[-_]?v3[._]?2", re.IGNORECASE)
_PASS = "compilation_config.pass_config."
# MiB by compute capability and TP, each with the release that added it.
_LIMITS = (
    ("0.11.1", (9, 0), {2: 64, 4: 2, 8: 0.5}),
    ("0.11.1", (10, 0), {2: 64, 4: 32, 8: 1}),
    ("0.19.0", (10, 3), {2: 64, 4: 64, 8: 2}),
    ("0.25.0", (10, 0), {16: 64}),
    ("0.25.0", (10, 3), {16: 64}),
    ("0.27.0", (10, 7), {2: 64, 4: 64, 8: 2}),
    ("0.29.0", (10, 3), {8: 4}),
)
KEPT_NULL, FALLS_BACK, GIVES_UP, NEEDS_NONE = "null pointer kept", "falls back", "gives up", "needs none"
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
        "hisparse": shared_inputs.known(
            "HiSparse", Fact("set"), any("hisparse_config" in name for name in report.settings)
        ),
        "nodes": several("nodes", report.nodes),
        "group_nodes": several("nodes of one TP group", report.group_nodes),
        "multicast": Input("multicast", multicast, states, shared_inputs.ASK_DUMP + " It asks the driver."),
    }


def _is_compiled(mode: Fact) -> bool:
    return (mode.value or "").upper() not in ("0", "NONE")


def _megabytes(fact: Fact) -> float | None:
    return float(fact.value or "") if re.fullmatch(r"\d{1,6}(\.\d+)?", fact.value or "") else None


def _walk(walk: Walk, release: Version) -> str:
    if not walk.yes("parallel", walk["tp"] > 1) or not walk.yes("fusion", _fusion_is_on(walk, release)):
        if "fusion" in walk.answers and release >= V("0.29.0"):
            walk.notes.append(
                "FlashInfer's unfused all-reduce may still run, unless `VLLM_ALLREDUCE_USE_FLASHINFER=0`."
            )
        return "off"
    limit = size_limit(walk, release)
    if walk.answer("limit", "no entry" if limit is None else f"{limit:g} MiB") == "no entry":
        return "off"
    backend, automatic = _first_backend(walk, release)
    if walk.answer("backend", backend) not in ("mnnvl", "trtllm"):
        walk.notes.append("vLLM takes only `auto`, `mnnvl` and `trtllm` for the all-reduce backend.")
        return "error"
    several = _spans_nodes(walk, release)
    refused = several and (backend == "trtllm" or (automatic and release >= V("0.32.0") and walk["gpu"] < (10, 0)))
    if not walk.yes("nodes", not refused):
        return _refused_across_nodes(walk, release, backend, automatic)
    if release < V("0.17.0"):
        return backend
    if several and release < V("0.19.0"):
        walk.notes.append("This release also asks for a TRTLLM workspace, and turns fusion off if that fails.")
    if backend == "trtllm" and walk["flashinfer"] >= V("0.6.10"):
        walk.answer("fallback", NEEDS_NONE)
        return backend
    if walk.yes("multicast", walk["multicast"]):
        return backend
    # FlashInfer 0.6.10 to 0.6.14 give a null pointer where the others raise, and vLLM checks it from 0.27.0.
    if backend == "mnnvl" and V("0.6.10") <= walk["flashinfer"] < V("0.6.15") and release < V("0.27.0"):
        walk.answer("fallback", KEPT_NULL)
        return "crash"
    falls_back = automatic and not several and release >= V("0.25.0") and walk["flashinfer"] >= V("0.6.10")
    walk.answer("fallback", FALLS_BACK if falls_back else GIVES_UP)
    return "trtllm" if falls_back else "off"


def _fusion_is_on(walk: Walk, release: Version) -> bool:
    if release >= V("0.25.1") and walk.peek("always_fused"):
        return walk["always_fused"] and walk["flashinfer"] is not None
    if walk["eager"] or not walk["compiled"] or walk["fuse"] is False:
        return False
    if walk["fuse"] is None:
        if release < V("0.17.0") or walk["level"] < 2 or (release >= V("0.29.0") and walk["invariant"]):
            return False
        if not (walk["gpu"] in ((9, 0), (10, 0)) or (walk["gpu"][0] == 10 and release >= V("0.19.0"))):
            return False
        if release < V("0.21.0") and (walk["dp"] > 1 or walk["pp"] > 1):
            return False
        if V("0.23.0") <= release < V("0.24.0") and walk["pp"] > 1:
            return False
        return walk["flashinfer"] is not None and walk["usable"]
    if release >= V("0.12.0") and walk["level"] == 0:
        return False  # nothing is compiled
    return walk["flashinfer"] is not None


def size_limit(walk: Walk, release: Version) -> float | None:
    """Return the largest all-reduce that vLLM fuses, in MiB, or None if it has no entry for this set-up."""
    tp = walk["tp"]
    if release < V("0.11.1"):
        return {2: 64, 4: 1}.get(tp, 0.5)
    supported = (2, 4, 8, 16) if release >= V("0.25.0") else (2, 4, 8)
    if release >= V("0.13.0") and tp not in supported:
        return None
    if walk.peek("size") is not None:
        return float(walk["size"])
    entries = [sizes[tp] for since, gpu, sizes in _LIMITS if release >= V(since) and gpu == walk["gpu"] and tp in sizes]
    return entries[-1] if entries else None


def _spans_nodes(walk: Walk, release: Version) -> bool:
    # From 0.19.0 to 0.31.0 vLLM counts the nodes of the whole deployment.
    return bool(walk["nodes" if V("0.19.0") <= release < V("0.32.0") else "group_nodes"])


def _first_backend(walk: Walk, release: Version) -> tuple[str, bool]:
    """Return the backend that is tried first, and whether vLLM chose it rather than the user."""
    if release < V("0.17.0"):
        return "trtllm", True
    if walk["backend"] not in (None, "auto"):
        return walk["backend"], False
    if release < V("0.19.0"):
        return ("trtllm", True) if walk["backend"] is None else ("mnnvl", False)  # FlashInfer resolves `auto`
    if V("0.34.0") <= release < V("0.35.0") and walk.peek("hisparse"):
        return "trtllm", walk["hisparse"]
    if release >= V("0.25.0") or _spans_nodes(walk, release):
        return "mnnvl", True
    return "trtllm", True


def _refused_across_nodes(walk: Walk, release: Version, backend: str, automatic: bool) -> str:
    if release < V("0.19.0"):
        walk.notes.append("This release tries TRTLLM, which cannot span nodes. We have not seen what happens next.")
        return "unknown"
    if backend == "trtllm" and not automatic:
        walk.notes.append("vLLM raises `ValueError`: the `trtllm` all-reduce backend cannot span nodes.")
        return "error"
    return "off"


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
