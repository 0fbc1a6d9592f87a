"""Which GPUs a vLLM launch uses, and what share of their memory it asks for."""

from __future__ import annotations

import re

from packaging.version import Version

from diagtools.analysis.settings.renamed import vllm_release
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report
from diagtools.facts.system import Gpu

# From this release on, the KV cache takes what is left by default, and free memory is not checked at start-up.
EXTENSIBLE_CACHE = "0.34.0"


def memory_share(report: Report) -> float | None:
    """Return `--gpu-memory-utilization` as given, or the release's default if the launch is seen not to set it."""
    given = report.setting("gpu_memory_utilization")
    if given.value or given.place:
        return share_in(given)
    release = vllm_release(report)
    # The engine's configuration line names the model, but never the share.
    if release is None or not (report.launches and report.shows_launch) or release >= Version(EXTENSIBLE_CACHE):
        return None
    return 0.92 if release >= Version("0.20.0") else 0.9


def share_in(fact: Fact) -> float | None:
    """Return the fact's value as a fraction above 0 and up to 1, or None if it is not one."""
    text = fact.value or ""
    if not re.fullmatch(r"0?\.\d{1,18}|1(?:\.0{0,4})?", text):
        return None
    return float(text) or None


def gpus_of_launch(report: Report) -> list[Gpu]:
    """Return the GPUs that this machine's ranks use, in rank order; none if a scheduler chooses them."""
    if report.setting("distributed_executor_backend").value not in (None, "mp", "uni") or report.nodes.number != 1:
        return []
    ranks = 1
    for kind in ("tensor", "pipeline", "data"):
        size = report.setting(f"{kind}_parallel_size")
        if size.value or size.place:
            ranks *= size.number or 0
    listed = {gpu.index: gpu for gpu in report.system.gpus or ()}
    order = report.visible_gpus
    # CUDA numbers cards of different models in its own order, and a selection that we cannot read hides some cards.
    if order is None and (report.setting("CUDA_VISIBLE_DEVICES").value or len({g.name for g in listed.values()}) > 1):
        return []
    if order is None:
        chosen = list(listed.values())[:ranks]
    else:
        chosen = [listed[index] for index in order if index in listed][:ranks]
    return chosen if len(chosen) == ranks and not any(gpu.fact("mig").switch for gpu in chosen) else []
