"""Whether the GPUs in use have NVLink multicast: as the log or the CUDA driver says, or else inferred."""

from __future__ import annotations

import re
from itertools import combinations

from diagtools.facts.fabric import PCIE_CARD, fabric_of
from diagtools.facts.fact import Fact
from diagtools.facts.report import Report
from diagtools.facts.signature import Signature
from diagtools.facts.topology import LINKS_PER_GPU
from diagtools.util.memo import once_each

_HOPPER = (9, 0)
# The H800 under its several names. It reaches an NVSwitch over fewer links, so the count does not settle it.
_FEWER_LINKS = re.compile(r"\b(?:H800|L20Y)\b")
# What torch, NCCL, vLLM, SGLang and FlashInfer log when they cannot set multicast up.
_UNAVAILABLE = (
    "fail to export multicast handle",
    "Gracefully skipping multicast initialization",
    "NVLS multicast support is not available",
    "Failed to bind NVLink SHARP (NVLS) Multicast memory",
    "symmetric memory multicast operations are not supported",
    "MNNVL multicast is unavailable",
    "multicast mapping is unavailable",
    "Device does not support multicasting",
)
_AVAILABLE = "NVLS multicast support is available"
SIGNATURES = (
    Signature("multicast-unavailable", _UNAVAILABLE, "|".join(map(re.escape, _UNAVAILABLE))),
    Signature("multicast-available", (_AVAILABLE,), _AVAILABLE),
)


@once_each
def multicast_of(report: Report) -> Fact:
    """Return whether the GPUs in use have NVLink multicast, as a fact: "present", "absent" or unknown."""

    def inferred(value: bool, basis: str) -> Fact:
        return Fact("present" if value else "absent", origin="inferred", note=basis)

    if "multicast" in report.given:
        return report.given["multicast"]
    # The run itself tried it. A switch and a driver that offers it are not enough, as in many virtual machines.
    if failed := report.quoted("multicast-unavailable"):
        return Fact("absent", failed[0].place, "reported", "the log says so")
    gpus, fewest = report.gpus_in_use, _fewest_links(report)
    stated = [gpu.fact("multicast") for gpu in gpus]
    if lacking := next((fact for fact in stated if fact.switch is False), None):
        return Fact("absent", lacking.place, "measured", "the CUDA driver says so")
    # NCCL passes on what the driver says of each GPU.
    by_nccl = report.quoted("multicast-available")
    supported = bool(by_nccl) or (bool(stated) and all(fact.switch for fact in stated))
    levels = [gpu.capability for gpu in gpus]
    if not supported and any(level and level < _HOPPER for level in levels):
        return inferred(False, "the GPUs are older than Hopper")
    if not supported and any(PCIE_CARD.search(gpu.name) for gpu in gpus):
        return inferred(False, "these are PCIe cards, which have no NVSwitch")
    if report.group_nodes.number != 1:
        return Fact(None, note="the run spans nodes, and the report does not show the fabric between them")
    # The driver answers for each GPU alone, so a group that NVLink does not join has none even so.
    if fewest == 0:
        return inferred(False, "some of the GPUs have no NVLink between them")
    if by_nccl:
        return Fact("present", by_nccl[0].place, "reported", "the log says so")
    if supported:
        return Fact("present", stated[0].place, "measured", "the CUDA driver says so")
    if report.topology is None:
        return Fact(None, note="the report has no topology matrix")
    if fewest is None:
        return Fact(None, note="the matrix shows no pair of the GPUs in use")
    fabric = fabric_of(report.environment)
    if fabric.measured and fabric.kind != "nvswitch":
        return inferred(False, "the NVLinks join the GPUs directly, with no NVSwitch")
    if fewest < LINKS_PER_GPU and not (fabric.measured or fabric.degraded):
        if any(_FEWER_LINKS.search(gpu.name) for gpu in gpus):
            return Fact(None, note="this model has fewer links with or without an NVSwitch")
        return inferred(False, f"the GPUs share {fewest} NVLinks, where an NVSwitch gives {LINKS_PER_GPU}")
    if fabric.kind != "nvswitch":
        return Fact(None, note="two GPUs can have all their links to each other, with no NVSwitch")
    if gpus and all(levels):
        return inferred(True, f"Hopper or newer, with NV{fewest} between all the GPUs in use")
    return Fact(None, note="the GPU model is unknown")


def _fewest_links(report: Report) -> int | None:
    """Return the fewest NVLinks between any two GPUs of the first tensor-parallel group."""
    topology = report.topology
    if topology is None:
        return None
    used = [gpu for gpu in report.visible_gpus or range(topology.gpus) if gpu < topology.gpus]
    pairs = combinations(used[: report.setting("tensor_parallel_size").number], 2)
    return min((topology.nvlinks(a, b) for a, b in pairs if topology.links[a][b] != "?"), default=None)
