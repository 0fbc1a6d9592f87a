"""The machine to simulate: the reporter's, as far as the report gives it."""

from __future__ import annotations

import itertools
import math
import re

from diagtools.facts.multicast import multicast_of
from diagtools.facts.report import Report
from diagtools.facts.system import Gpu
from diagtools.tasks.replay.cards import (
    USABLE_SHARE,
    properties_of,
    usable_memory_gib,
    usual_memory_gib,
    usually_has_nvlink,
)
from diagtools.tasks.replay.replay import SimulatedMachine
from diagtools.util.text import code

_USUAL_GPU = Gpu(0, "NVIDIA H100 80GB HBM3")
_IN_AN_ERROR = re.compile(r"has a total capacity of (\d{1,4}\.\d+) GiB")


def simulated_machine(report: Report, ranks: int) -> tuple[SimulatedMachine, list[str]]:
    """Return the machine, and a sentence for each thing that had to be assumed."""
    gpus, assumed = report.gpus_in_use, []
    gpu = gpus[0] if gpus and gpus[0].capability else _USUAL_GPU
    if gpu is _USUAL_GPU:
        what = f"The compute capability of {code(gpus[0].name)} is unknown" if gpus else "No GPU is named"
        assumed.append(f"{what}, so an H100 is simulated.")
    elif len({other.name for other in gpus}) > 1:
        assumed.append("The GPUs are of several models, and all are simulated as the first.")
    memory = _memory_gib(gpu, report)
    assert gpu.capability
    usual = usual_memory_gib(gpu.capability)
    if memory is None:
        assumed.append(
            f"The memory of {code(gpu.name)} is unknown, so it has the {usual:g} GiB that is usual for its compute "
            "capability."
        )
    if not (card := properties_of(gpu.name, gpu.capability)).is_known:
        assumed.append(
            f"The size of {code(gpu.name)} is unknown, so it has {card.multiprocessors} multiprocessors and "
            f"{card.l2_bytes >> 20} MiB of L2 cache, as is usual for its compute capability."
        )
    count = len(gpus)
    uses_ray = report.setting("distributed_executor_backend").value == "ray"
    may_span_nodes = uses_ray or "nnodes" in report.settings or "data_parallel_size_local" in report.settings
    if not count or (count < ranks and may_span_nodes):
        if count:
            assumed.append("The launch spans nodes, and its ranks are simulated on one.")
        count = ranks
    nvlink = usually_has_nvlink(gpu.name)
    if report.topology and report.topology.complete:
        used = [index for index in report.visible_gpus or range(report.topology.gpus) if index < report.topology.gpus]
        nvlink = all(report.topology.nvlinks(a, b) for a, b in itertools.combinations(sorted(set(used[:ranks])), 2))
    elif ranks > 1:
        assumed.append(
            f"The links are not given, so the GPUs have {'NVLink' if nvlink else 'PCIe alone'}, as is usual."
        )
    stated = multicast_of(report).value
    multicast = stated == "present" if stated else nvlink and gpu.capability >= (9, 0)
    known = memory is not None and gpu is not _USUAL_GPU
    machine = SimulatedMachine(
        gpu.name, count, gpu.capability, memory or usual, nvlink, multicast, gpu is not _USUAL_GPU, known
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
        return round(measured / 1024 * USABLE_SHARE, 1)
    named = re.search(r"\b(\d{1,4}) ?Gi?B\b", gpu.name)
    # A GH200's name gives the memory of its CPU.
    return usable_memory_gib(gpu.name, int(named[1]) if named and "GH200" not in gpu.name else None)
