"""The machine as a launch will find it, where that is not simply this one with what is installed on it."""

from __future__ import annotations

import dataclasses

from diagtools.facts import fields
from diagtools.facts.fact import UNKNOWN, Fact
from diagtools.facts.system import UNNAMED, Environment, Gpu, System, index_list
from diagtools.ingest.parse.launch.container import SHM, Container

_HARDWARE = (
    *("nvml_status", "cuda_status", "kernel_module", "driver_cuda"),
    *("gpus", "topology", "visible_gpus", "host_memory_mib", "iommu"),
)
_TOOLS = ("gcc", "clang", "cmake", "libc")
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def as_given(facts: dict[str, Fact]) -> dict[str, Fact]:
    """Mark what was read from the command as the user's own, since nobody reported it."""
    return {key: dataclasses.replace(f, origin="user") if f.origin == "reported" else f for key, f in facts.items()}


def without_packages(host: Environment) -> Environment:
    """Return this machine without what was learnt from its Python environment, which is of another release."""
    kept = _hardware(host.system, *_TOOLS, *fields.HOST)
    return dataclasses.replace(host, system=dataclasses.replace(kept, os=host.system.os, nvcc=host.system.nvcc))


def inside(container: Container, host: Environment, variables: dict[str, Fact]) -> Environment:
    """Return what a container sees of its host: the driver and its share of the GPUs, and none of the software."""
    system = _hardware(host.system, *(SHM if container.shares_shm else ()))
    details = system.details | as_given(container.details())
    count, gpus = container.gpu_count, system.gpus
    if not gpus:
        # The container must be meant for another host, of which only the request tells.
        details = {key: fact for key, fact in details.items() if key not in (*_HARDWARE, *SHM) or fact.origin == "user"}
        gpus = gpus_asked_for(container)
        return Environment(System(gpus=gpus, details=details), None, variables, container.place)
    if count is not None and host.topology is None:
        gpus = gpus[:count]
    elif count is not None:  # the matrix is numbered as the host's GPUs are, so they all stay listed
        given = container.gpu_indices or tuple(range(count))
        details["visible_gpus"] = _visible(given, variables.get(_VISIBLE, UNKNOWN), container)
        variables = {_VISIBLE: details["visible_gpus"], **variables}
    return Environment(dataclasses.replace(system, gpus=gpus, details=details), host.topology, variables, host.place)


def gpus_asked_for(container: Container) -> tuple[Gpu, ...] | None:
    """Return the GPUs that a container asks for, or None if it does not count them."""
    if not container.gpu_count or container.gpu_count > 1024:
        return None
    return tuple(Gpu(index, container.gpu_name or UNNAMED, container.place) for index in range(container.gpu_count))


def _hardware(system: System, *more: str) -> System:
    details = {key: fact for key, fact in system.details.items() if key in (*_HARDWARE, *more)}
    return System(arch=system.arch, cpu=system.cpu, driver=system.driver, gpus=system.gpus, details=details)


def _visible(given: tuple[int, ...], selection: Fact, container: Container) -> Fact:
    """Inside the container the GPUs count from 0, and CUDA_VISIBLE_DEVICES selects among them."""
    if chosen := index_list(selection.value):
        given = tuple(given[index] for index in chosen if index < len(given))
    if not given:
        return Fact(None, container.place, "inferred", "it selects none of the container's GPUs", "absent")
    return Fact(",".join(map(str, given)), container.place, "inferred", "the GPUs that the container is given")
