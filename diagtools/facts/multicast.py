"""Whether the GPUs of a pasted report have NVLink multicast. No dump says, so this is inferred."""

from __future__ import annotations

import re
from itertools import combinations

from diagtools.facts.fact import Fact
from diagtools.facts.report import Report
from diagtools.facts.topology import LINKS_PER_GPU

_HOPPER = (9, 0)
_BRIDGE_CARD = re.compile(r"\b(NVL|PCIe|RTX|GeForce|GB10)\b", re.IGNORECASE)


def infer_multicast(report: Report) -> Fact:
    """The value is "present", "absent" or unknown."""

    def inferred(value: bool, basis: str) -> Fact:
        return Fact("present" if value else "absent", origin="inferred", note=basis)

    gpus, topology = report.gpus_in_use, report.topology
    levels = [gpu.capability for gpu in gpus]
    if any(level and level < _HOPPER for level in levels):
        return inferred(False, "the GPUs are older than Hopper")
    if any(_BRIDGE_CARD.search(gpu.name) for gpu in gpus):
        return inferred(False, "these are PCIe cards, which have no NVSwitch")
    if (report.setting("nnodes").number or 1) > 1:
        return Fact(None, note="the run spans nodes, and the report does not show the fabric between them")
    if topology is None:
        return Fact(None, note="the report has no topology matrix")
    used = [gpu for gpu in report.visible_gpus or range(topology.gpus) if gpu < topology.gpus]
    used = used[: report.setting("tensor_parallel_size").number]
    pairs = [(a, b) for a, b in combinations(used, 2) if topology.links[a][b] != "?"]
    if not pairs:
        return Fact(None, note="the matrix shows no pair of the GPUs in use")
    fewest = min(topology.nvlinks(a, b) for a, b in pairs)
    if fewest == 0:
        return inferred(False, "some of the GPUs have no NVLink between them")
    if fewest < LINKS_PER_GPU:
        # H800 boards reach their NVSwitch over fewer links, so the count alone does not settle it.
        if any("H800" in gpu.name for gpu in gpus):
            return Fact(None, note="an H800 has fewer links with or without an NVSwitch")
        return inferred(False, f"the GPUs share {fewest} NVLinks, where an NVSwitch gives {LINKS_PER_GPU}")
    if gpus and all(levels):
        return inferred(True, f"Hopper or newer, with NV{fewest} between all the GPUs in use")
    return Fact(None, note="the GPU model is unknown")
