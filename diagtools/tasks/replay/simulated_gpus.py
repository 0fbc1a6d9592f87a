"""The machine to simulate: the reporter's, as far as the report gives it."""

from __future__ import annotations

import math
import re

from diagtools.facts.fabric import PCIE_CARD
from diagtools.facts.multicast import multicast_of
from diagtools.facts.report import Report
from diagtools.facts.system import Gpu
from diagtools.tasks.replay.replay import SimulatedMachine
from diagtools.util.text import code

_USUAL_GPU = Gpu(0, "NVIDIA H100 80GB HBM3")
# What CUDA can use of a card, in GiB. It is less than the size in the card's name, and varies a little by driver.
_MEMORY = (
    (r"\bGB300\b", 276.5),
    (r"\bB300\b", 267.7),
    (r"\bGB200\b", 184.0),
    (r"\bB200\b", 178.4),
    (r"\bGB10\b", 119.7),
    (r"\bH200\b|\bH20-3e\b|GH200 144G", 139.8),
    (r"\bGH200\b|\bH20\b|RTX PRO 6000\b", 95.0),
    (r"\bH[18]00 NVL\b", 93.1),
    (r"\bH[18]00\b", 79.2),
    (r"\b(?:L20|L40S?|A40)\b", 44.4),
    (r"RTX A6000|RTX 6000 Ada", 47.4),
    (r"RTX 5090\b(?! Laptop)", 31.4),
    (r"RTX [34]090\b(?! Laptop)|RTX A5000\b(?! Laptop)|\bA30\b", 23.5),
    (r"\b(?:L4|A10G?)\b", 22.0),
    (r"\bT4\b", 14.6),
)
_USABLE_SHARE = 0.99
_HAS_NVLINK = re.compile(r"SXM|\b(?:G?B[23]00|H[128]00|H20|A[18]00)\b")
_IN_AN_ERROR = re.compile(r"has a total capacity of (\d{1,4}\.\d+) GiB")


def simulated_machine(report: Report, ranks: int) -> tuple[SimulatedMachine, list[str]]:
    """Return the machine, and a sentence for each thing that had to be assumed."""
    gpus, assumed = report.gpus_in_use, []
    gpu = gpus[0] if gpus and gpus[0].capability else _USUAL_GPU
    if gpu is _USUAL_GPU:
        what = f"The compute capability of {code(gpus[0].name)} is unknown" if gpus else "No GPU is named"
        assumed.append(f"{what}, so an H100 is simulated. `--set gpu=...` names another.")
    elif len({other.name for other in gpus}) > 1:
        assumed.append("The GPUs are of several models, and all are simulated as the first.")
    memory = _memory_gib(gpu, report)
    if memory is None:
        assumed.append(
            f"The memory of {code(gpu.name)} is unknown, so 80 GiB is simulated. `--set 'gpu=NAME 48GB'` gives it."
        )
    count = len(gpus)
    uses_ray = report.setting("distributed_executor_backend").value == "ray"
    if not count or (
        count < ranks and (uses_ray or "nnodes" in report.settings or "data_parallel_size_local" in report.settings)
    ):
        if count:
            assumed.append("The launch spans nodes, and its ranks are simulated on one.")
        count = ranks
    nvlink = bool(_HAS_NVLINK.search(gpu.name)) and not PCIE_CARD.search(gpu.name)
    if report.topology and report.topology.complete:
        used = [index for index in report.visible_gpus or range(report.topology.gpus) if index < report.topology.gpus]
        nvlink = all(report.topology.nvlinks(a, b) for a in used[:ranks] for b in used[:ranks] if a < b)
    elif ranks > 1:
        assumed.append(
            f"The links are not given, so the GPUs have {'NVLink' if nvlink else 'PCIe alone'}, as is usual."
        )
    assert gpu.capability
    stated = multicast_of(report).value
    multicast = stated == "present" if stated else nvlink and gpu.capability >= (9, 0)
    known = memory is not None and gpu is not _USUAL_GPU
    machine = SimulatedMachine(
        gpu.name, count, gpu.capability, memory or 80.0, nvlink, multicast, gpu is not _USUAL_GPU, known
    )
    return machine, assumed


def rank_count(options: dict[str, str]) -> int:
    """Return how many GPUs a launch takes."""
    names = ["tensor_parallel_size", "pipeline_parallel_size", "prefill_context_parallel_size"]
    if options.get("enable_dp_attention") != "true":  # with it, SGLang divides the tensor-parallel ranks
        names.append("data_parallel_size")
    return math.prod(max(1, int(options[name])) for name in names if re.fullmatch(r"\d{1,9}", options.get(name, "")))


def _memory_gib(gpu: Gpu, report: Report) -> float | None:
    # A GPU that was set by hand has no line, and is not the one in the error.
    is_the_reporters = gpu.place is not None and gpu.place.line > 0
    if is_the_reporters and report.root_error and (stated := _IN_AN_ERROR.search(report.root_error.message)):
        return float(stated[1])
    if measured := gpu.fact("memory_total_mib").number:
        return round(measured / 1024 * _USABLE_SHARE, 1)
    usual = next((gib for pattern, gib in _MEMORY if re.search(pattern, gpu.name)), None)
    # A GH200's name gives the memory of its CPU.
    if (named := re.search(r"\b(\d{1,3}) ?Gi?B\b", gpu.name)) and "GH200" not in gpu.name:
        is_the_usual_card = usual and 0.9 < usual / max(1, int(named[1])) <= 1
        return usual if is_the_usual_card else round(int(named[1]) * _USABLE_SHARE, 1)
    return usual
