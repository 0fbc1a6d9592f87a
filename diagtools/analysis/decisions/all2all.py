"""The all-to-all backend of a mixture-of-experts model, and which names a release has."""

from __future__ import annotations

import re

from packaging.version import Version

from diagtools.analysis.decisions import shared_inputs
from diagtools.analysis.decisions.choice import Choice
from diagtools.analysis.decisions.trace import Input, Stage, Walk
from diagtools.analysis.settings.renamed import vllm_release
from diagtools.engines.decision_table import changes, follow, look_up
from diagtools.facts.fact import UNKNOWN, Fact, Quote
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.util.text import code

_GATHER, _ONE_SIDED, _TWO_SIDED = (
    "allgather_reducescatter",
    "flashinfer_nvlink_one_sided",
    "flashinfer_nvlink_two_sided",
)
STAGES = {
    "name": Stage("Which backend is asked for?"),
    "exists": Stage("Does this release know it?", ("yes", "no")),
    "used": Stage("Do experts exchange tokens?", ("yes", "no")),
    "backend": Stage("Which backend does that give?"),
}


def is_a_name_of(name: str, backend: str) -> bool:
    """Say whether a name is the backend's own, or an old one that can stand for it."""
    return name == backend or _replaced_in(name, backend) is not None


def _replaced_in(name: str, successor: str) -> Version | None:
    """Return the first release in which an old name means this backend."""
    trees = changes("all2all successor")
    return next((release for release, tree in trees.items() if follow(tree, lambda _: name) == successor), None)


def _inputs(report: Report, release: Version) -> dict[str, Input]:
    flag = report.setting("all2all_backend")
    variable = report.setting("VLLM_ALL2ALL_BACKEND")
    counts = look_up("all2all setting", release, flag=flag.place is not None, variable=variable.place is not None)
    # A dev build that took the flag has it, whatever its number.
    too_early = counts == "no such flag" and vllm_release(report) is not None
    if counts in ("flag", "no such flag"):
        label, asked = "all2all_backend", flag
    elif counts == "variable":
        label, asked = "VLLM_ALL2ALL_BACKEND", variable
    else:
        label, asked = "all2all backend", UNKNOWN
    names = " ".join(gpu.name for gpu in report.gpus_in_use)
    boards = (_board(names),) if names else ("rack", "HGX", "other")
    first = Fact(report.gpus_in_use[0].name, report.gpus_in_use[0].place) if names else UNKNOWN
    return {
        "name": shared_inputs.given(label, asked, None, ("another",)),
        "flag_is_too_early": shared_inputs.known("all2all_backend", flag, too_early),
        "dp": shared_inputs.parallel_size(report, "data", (2, 4, 8)),
        "tp": shared_inputs.parallel_size(report, "tensor", (2, 4, 8)),
        "ep": shared_inputs.switch(report, "enable_expert_parallel"),
        "pcp": shared_inputs.number(report, "prefill_context_parallel_size", 1, (2,)),
        "elastic": shared_inputs.switch(report, "enable_elastic_ep"),
        "board": Input("GPU", first, boards, shared_inputs.ASK_DUMP),
        "nodes": shared_inputs.known("nodes", report.nodes, report.nodes.number or 2),
    }


def _board(gpu_names: str) -> str:
    if re.search(r"\b(GB[23]00|VR200)\b", gpu_names):
        return "rack"
    return "HGX" if re.search(r"\bB[23]00\b", gpu_names) else "other"


def _walk(walk: Walk, release: Version) -> str:
    name = walk.answer("name", walk["name"] or look_up("all2all default", release))
    if name == "another":
        return "unknown"
    if walk.peek("flag_is_too_early"):
        walk.yes("exists", not walk["flag_is_too_early"])
        walk.notes.append(f"vLLM {release} has no `--all2all-backend`; there it is `VLLM_ALL2ALL_BACKEND`.")
        return "error"
    names = look_up("all2all names", release).split()
    exists = walk.yes("exists", name in names)
    if not exists:
        walk.notes.append(f"vLLM {release} has no all2all backend {code(name)}{_hint(name, names)}.")
        if look_up("all2all name is checked at start", release) == "yes":
            return "error"
    if walk.answer("used", walk.ask("all2all is used", release)) == "no":
        return "not-applicable"
    return _backend(walk, release, name) if exists else "error"


def _backend(walk: Walk, release: Version, name: str) -> str:
    successor = look_up("all2all successor", release, asked=name)
    if successor != "none":
        walk.notes.append(f"From vLLM {_replaced_in(name, successor)}, {code(name)} means {code(successor)}.")
        name = successor
    backend = walk.ask("all2all backend", release, asked=lambda: name)
    if backend == "error":
        walk.notes.append(f"vLLM {release} takes the name {code(name)}, but has no such backend on CUDA.")
    return walk.answer("backend", name if backend == "as asked" else backend)


def _hint(name: str, names: list[str]) -> str:
    if name == "mori" and "mori_low_latency" in names:
        return "; it became `mori_high_throughput` and `mori_low_latency`"
    if name == _TWO_SIDED and "flashinfer_all2allv" in names:
        return "; there it is called `flashinfer_all2allv`"
    releases = (release for release, listed in changes("all2all names").items() if name in str(listed).split())
    return next((f"; it came in {release}" for release in releases), "")


_MANAGERS = {
    "naive": "naive",
    "allgatherreducescatter": _GATHER,
    "agrs": _GATHER,
    "pplx": "pplx",
    "deepephighthroughput": "deepep_high_throughput",
    "deepepht": "deepep_high_throughput",
    "deepeplowlatency": "deepep_low_latency",
    "deepepll": "deepep_low_latency",
    "deepepv2": "deepep_v2",
    "flashinfer": "flashinfer_all2allv",
    "flashinfernvlinktwosided": _TWO_SIDED,
    "flashinfernvlinkonesided": _ONE_SIDED,
    "nixlep": "nixl_ep",
    "moonep": "moonep",
    "passthrough": "passthrough",
    "mooncakeep": "mooncake_ep",
    "mori": "mori",
    "moriepv2": "mori",
}
# Matches: Using DeepEP Low-Latency all2all manager.
_CHOSEN = r"Using (?P<manager>[\w -]{1,40}) all2allv? manager\."


def _observed(quote: Quote) -> str | None:
    chosen = re.match(_CHOSEN, quote.text)
    if chosen is None:
        return None
    return _MANAGERS.get(re.sub(r"[ -]|all(?:2|to)all|manager", "", chosen["manager"].lower()))


def _logged_as(backend: str) -> str:
    return "mori" if backend.startswith("mori") else backend  # one manager serves all its names


_SIGNATURE = Signature("all2all-chosen", (" all2all manager.", " all2allv manager."), f"^{_CHOSEN}")
CHOICE = Choice("all2all", "All-to-all", STAGES, _inputs, _walk, _SIGNATURE, _observed, logged_as=_logged_as)
