"""The operating system, and the limits that a container puts on it. `root` is / except in tests."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from diagtools.facts import fields
from diagtools.facts.fact import Fact, absent
from diagtools.ingest.collect.answers import failed, measured
from diagtools.ingest.collect.sysfs import entries, read

_NO_LIMIT = absent("no limit")
_UNLIMITED_FROM = 1 << 60  # cgroup v1 writes the largest page-aligned number


def host_facts(root: str, variables: Mapping[str, str]) -> dict[str, Fact]:
    """Return the facts of the operating system and the container."""
    machine = platform.machine()
    if sys.platform != "linux":
        name = f"macOS {platform.mac_ver()[0]}" if sys.platform == "darwin" else platform.system()
        return {
            **dict.fromkeys(("libc", "kernel_module", *fields.HOST), absent("Linux only")),
            "os": measured(f"{name} ({machine})"),
            "arch": measured({"AMD64": "x86_64"}.get(machine, machine)),
            "python_platform": measured(platform.platform()),
        }
    release = read(root, "etc/os-release") or read(root, "usr/lib/os-release") or ""
    named = re.search(r"""(?m)^PRETTY_NAME=["']?([^"'\n]+)""", release)
    libc = "-".join(filter(None, platform.libc_ver()))
    return {
        "os": measured(f"{named[1] if named else 'Linux'} ({machine})"),
        "arch": measured(machine),
        "libc": measured(libc) if libc else failed("it is not glibc"),
        # As platform.platform() words it, without the `uname` that it runs.
        "python_platform": measured(f"Linux-{platform.release()}-{machine}-with-{libc.replace('-', '')}"),
        "kernel_module": _kernel_module(root),
        "container": _container(root, variables),
        "host_memory_mib": _host_memory(root),
        **_cgroup_limits(root),
        **_process_limits(),
        **_shared_memory(root),
        "iommu": _iommu(root),
        "imex_channels": _imex_channels(root),
    }


def _kernel_module(root: str) -> Fact:
    found = re.search(r"\s(\d{3}\.\d+(?:\.\d+)?)\s", read(root, "proc/driver/nvidia/version") or "")
    return measured(found[1]) if found else absent("not loaded, or hidden")


def _container(root: str, variables: Mapping[str, str]) -> Fact:
    groups = read(root, "proc/1/cgroup") or ""
    signs = {
        "kubernetes": "KUBERNETES_SERVICE_HOST" in variables or "kubepods" in groups,
        "apptainer": "APPTAINER_CONTAINER" in variables or "SINGULARITY_CONTAINER" in variables,
        "podman": Path(root, "run/.containerenv").exists(),
        "docker": Path(root, ".dockerenv").exists() or "docker" in groups,
    }
    return next((measured(name) for name, seen in signs.items() if seen), absent("none detected"))


def _host_memory(root: str) -> Fact:
    total = re.search(r"MemTotal:\s*(\d+) kB", read(root, "proc/meminfo") or "")
    return measured(int(total[1]) >> 10) if total else failed("/proc/meminfo cannot be read")


def _cgroup_folders(root: str, controller: str) -> Iterator[Path]:
    """This process's group and those above it, since the lowest limit of all holds."""
    for line in (read(root, "proc/self/cgroup") or "").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts) + 1):
                yield Path("sys/fs/cgroup", controller if controllers else "", *parts[:depth])


def _cgroup_limits(root: str) -> dict[str, Fact]:
    def lowest(controller: str, *names: str) -> float | None:
        limits = []
        for folder in _cgroup_folders(root, controller):
            for name in names:
                amount, _, period = (read(root, f"{folder}/{name}") or "").partition(" ")
                period = read(root, f"{folder}/cpu.cfs_period_us") or period or "1"
                if amount.isdecimal() and int(amount) < _UNLIMITED_FROM:
                    limits.append(int(amount) / (int(period) if controller == "cpu" else 1))
        return min(limits, default=None)

    if not entries(root, "sys/fs/cgroup"):
        return dict.fromkeys(("memory_limit_mib", "cpu_limit", "pids_limit"), failed("no cgroups are mounted"))
    memory = lowest("memory", "memory.max", "memory.limit_in_bytes")
    cores = lowest("cpu", "cpu.max", "cpu.cfs_quota_us")
    processes = lowest("pids", "pids.max")
    return {
        "memory_limit_mib": _NO_LIMIT if memory is None else measured(int(memory) >> 20),
        "cpu_limit": _NO_LIMIT if cores is None else measured(f"{cores:g}"),
        "pids_limit": _NO_LIMIT if processes is None else measured(int(processes)),
    }


def _process_limits() -> dict[str, Fact]:
    import resource

    def soft(limit: int, unit: int) -> Fact:
        value = resource.getrlimit(limit)[0]
        return _NO_LIMIT if value == resource.RLIM_INFINITY else measured(value // unit)

    return {
        "memlock_limit_kib": soft(resource.RLIMIT_MEMLOCK, 1024),
        "open_files_limit": soft(resource.RLIMIT_NOFILE, 1),
    }


def _shared_memory(root: str) -> dict[str, Fact]:
    try:
        space = os.statvfs(Path(root, "dev/shm"))
    except OSError as error:
        return dict.fromkeys(("shm_size_mib", "shm_free_mib"), failed(error.strerror))
    return {
        "shm_size_mib": measured(space.f_blocks * space.f_frsize >> 20),
        "shm_free_mib": measured(space.f_bavail * space.f_frsize >> 20),
    }


def _iommu(root: str) -> Fact:
    """The mode of the GPUs' groups, or of all groups where there is no GPU."""
    if not entries(root, "sys/kernel"):
        return failed("/sys/kernel is hidden")
    groups = [f"sys/kernel/iommu_groups/{group}" for group in entries(root, "sys/kernel/iommu_groups")]
    if not groups:
        return measured("off")
    driver = "sys/bus/pci/drivers/nvidia"
    groups = [f"{driver}/{device}/iommu_group" for device in entries(root, driver) if ":" in device] or groups
    words = {"DMA": "translated", "DMA-FQ": "translated", "identity": "passthrough"}
    modes = sorted({words.get(mode, mode) for group in groups if (mode := read(root, f"{group}/type"))})
    return measured(" and ".join(modes) or "on")


def _imex_channels(root: str) -> Fact:
    folder = "dev/nvidia-caps-imex-channels"
    return measured(sum(os.access(Path(root, folder, name), os.R_OK) for name in entries(root, folder)))
