"""The GPUs of a launch, the links between them, and NCCL's errors."""

from __future__ import annotations

from itertools import combinations

from diagtools.analysis.health import is_lost as is_lost
from diagtools.analysis.matching.failure import Condition
from diagtools.facts.fabric import PCIE_CARD as PCIE_CARD
from diagtools.facts.fabric import fabric_of as fabric_of
from diagtools.facts.fact import Fact
from diagtools.facts.fields import OK as OK
from diagtools.facts.multicast import multicast_of as multicast_of
from diagtools.facts.report import Report
from diagtools.facts.waits import CHANNEL_TIMEOUT as CHANNEL_TIMEOUT
from diagtools.util.text import ranges as ranges

# All that an engine shows of NCCL's failures, unless NCCL_DEBUG is set.
NCCL_CUDA_ERROR = "unhandled cuda error|ncclUnhandledCudaError"
NCCL_SYSTEM_ERROR = "unhandled system error|ncclSystemError"
# What follows the file's name in a warning. Newer releases name the function too.
NCCL_WARNS = r":\d{1,5} (?:\(\w{1,80}\) )?NCCL WARN"
GROUP_INPUTS = ("gpus", "topology", "visible_gpus", "tensor_parallel_size", "nnodes")
_WITHOUT_NVLINK = ((8, 9), (12, 0))  # Ada and the RTX Blackwell cards have no connector for it


def tensor_parallel(report: Report) -> int:
    """Return the tensor parallel size, or 0 if the report does not say."""
    return report.parallel_size("tensor").number or 0


def several_gpus(report: Report, over: int = 1) -> Condition:
    """Return the condition that the tensor parallel size is greater than `over`."""
    return Condition.over(f"Tensor parallel size is over {over}", report.parallel_size("tensor"), over)


def _pairs(report: Report) -> list[tuple[int, int]]:
    """Return the GPU pairs of the first tensor-parallel group, or of all visible GPUs if its size is unknown or 1."""
    count = report.topology.gpus if report.topology else 0
    size = tensor_parallel(report)
    used = [gpu for gpu in report.visible_gpus or range(count) if gpu < count]
    if size > 1:
        used = used[:size]
    return list(combinations(used, 2))


def nvlink_in_group(report: Report) -> Fact:
    """Return how many pairs of the GPUs in use are joined by NVLink: "all", "some" or "none"."""
    topology, gpus = report.topology, report.gpus_in_use
    if topology and (pairs := _pairs(report)) and all(topology.links[a][b] != "?" for a, b in pairs):
        joined = [topology.nvlinks(a, b) > 0 for a, b in pairs]
        if all(joined):
            return Fact("all", topology.place)
        return Fact("some" if any(joined) else "none", topology.place)
    if gpus and all(gpu.capability in _WITHOUT_NVLINK for gpu in gpus):
        return Fact("none", gpus[0].place, "inferred", "this model has no NVLink")
    return Fact(None, note="the report has no complete topology matrix")


def advertises_p2p(report: Report) -> bool | None:
    """Return whether the driver offers peer access between any two of the GPUs in use, or None if unknown."""
    topology = report.topology
    if not (topology and topology.p2p):
        return None
    cells = {topology.p2p[a][b] for a, b in _pairs(report)}
    if "OK" in cells:
        return True
    if "U" in cells or not cells:
        return None
    return False


def came_up(report: Report) -> bool:
    """Return whether the log shows that the server became ready."""
    return any(quote.survived for quote in report.quotes)
