"""What is plainly wrong with a machine. These remarks were seen; predictions belong to the known failures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from diagtools.engines.registry import SERVERS
from diagtools.facts.fabric import fabric_of
from diagtools.facts.fields import OK
from diagtools.facts.report import Report
from diagtools.facts.system import Gpu, Pin, System
from diagtools.util.text import code, listing, ranges

_PINS_NAMED = 6


class Remark(NamedTuple):
    """One thing that was seen on a machine or in a command."""

    id: str
    text: str
    is_problem: bool  # if not, it is worth knowing but is no reason to delay a launch
    topic: str | None = None  # a failure that lists it in `covers` says the same and more, so its finding replaces this


def health_remarks(report: Report) -> list[Remark]:
    """Return the remarks on the report's driver, GPUs and packages."""
    return [*_driver(report), *_gpus(report), *_packages(report.system), *_flashinfer_kernel_packages(report)]


def is_lost(gpu: Gpu) -> bool:
    """Return whether NVML says that the GPU is lost or needs a restart. A slow answer does not count."""
    return gpu.fact("status").value in ("GPU is lost", "GPU requires restart")


def _driver(report: Report) -> Iterator[Remark]:
    system = report.system
    if (status := system.fact("nvml_status").value) and status != OK:
        yield Remark("nvml-status", f"NVML does not start: {code(status)}.", True, "no-nvml")
    if (status := system.fact("cuda_status").value) and status != OK:
        number = status.removeprefix("Error ").partition(":")[0]
        yield Remark("cuda-status", f"The CUDA driver does not start: {code(status)}.", True, f"cuda-error-{number}")
    if system.gpus is None and system.fact("nvml_status").gap and system.torch_cuda.value:
        text = f"No NVIDIA driver is usable: {code(system.fact('gpus').note)}."
        yield Remark("no-driver", text, True, "no-nvml")
    if system.gpus and report.visible_gpus == ():
        yield Remark("no-visible-gpu", "`CUDA_VISIBLE_DEVICES` selects none of the GPUs.", True)
    elif system.gpus and system.fact("cuda_status").value == OK and system.fact("cuda_available").switch is False:
        build = code(system.torch_cuda.value) if system.torch_cuda.value else "no CUDA"
        text = f"torch cannot use the GPUs: it is built for {build}, and the driver has CUDA"
        text += f" {code(system.fact('driver_cuda').value)}."
        yield Remark("torch-sees-no-gpu", text, True, "torch-sees-no-gpu")


def _gpus(report: Report) -> Iterator[Remark]:
    in_use = {gpu.index for gpu in report.gpus_in_use}
    faults: dict[tuple[str, str], list[int]] = {}
    for gpu in report.system.gpus or ():
        if (status := gpu.fact("status").value) not in (OK, None):
            faults.setdefault(("gpu-unusable", f"does not answer: {code(status)}"), []).append(gpu.index)
        if (state := gpu.fact("fabric_state").value) not in ("completed", None):
            text = f"has fabric state {code(state)}; check Fabric Manager"
            faults.setdefault(("fabric-not-ready", text), []).append(gpu.index)
        if gpu.fact("ecc_errors").number:
            faults.setdefault(("ecc-errors", "has uncorrected ECC errors"), []).append(gpu.index)
        if (errors := gpu.fact("nvlink_errors").value) not in ("none", None):
            faults.setdefault(("nvlink-errors", f"has counted NVLink errors: {code(errors)}"), []).append(gpu.index)
    fabric = fabric_of(report.environment)
    faults["gpu-off-fabric", "has no NVLink to the switch that the others are on"] = list(fabric.dropped)
    faults["nvlinks-down", "has fewer NVLinks to the switch than the others"] = list(fabric.degraded)
    for (name, text), gpus in faults.items():
        if gpus:
            # An error count alone is not a problem, since links retry. Nor is a GPU that the launch does not use.
            is_problem = name not in ("nvlink-errors", "ecc-errors") and bool(in_use.intersection(gpus))
            yield Remark(name, f"GPU {ranges(gpus)} {text}.", is_problem, _topic(name, gpus, report))


def _topic(name: str, indices: list[int], report: Report) -> str | None:
    """Return the remark's topic, or None if it names an unused GPU: a finding covers only the GPUs in use."""
    gpus = [gpu for gpu in report.gpus_in_use if gpu.index in indices]
    if len(gpus) < len(indices):
        return None
    return "gpu-lost" if name == "gpu-unusable" and all(map(is_lost, gpus)) else name


def _packages(system: System) -> Iterator[Remark]:
    for module in ("torch", *SERVERS):
        if (outcome := system.fact(f"{module}_import").value) not in (OK, None):
            yield Remark(f"{module}-import", f"{code(f'import {module}')} fails: {code(outcome, 400)}.", True)
    unmet = [pin for pin in system.pins if not pin.satisfied]
    for pin in unmet:
        # An engine's kernels are compiled against one torch. Working set-ups often override the other pins.
        if pin.package == "torch" and pin.installed_version:
            text = f"{code(pin.engine)} requires {_describe_pin(pin)}."
            yield Remark("torch-pin", text, True, "torch-pin")
    if others := [pin for pin in unmet if pin.package != "torch" or not pin.installed_version]:
        others.sort(key=lambda pin: pin.installed_version is None)
        named = [_describe_pin(pin) for pin in others[:_PINS_NAMED]]
        if len(others) > _PINS_NAMED:
            named.append(f"{len(others) - _PINS_NAMED} more")
        yield Remark("pins", f"Pins not met: {listing(named)}.", False)


def _describe_pin(pin: Pin) -> str:
    installed = f"{code(pin.installed_version)} is installed" if pin.installed_version else "not installed"
    return f"{code(pin.package + pin.required)} ({installed})"


def _flashinfer_kernel_packages(report: Report) -> Iterator[Remark]:
    """Before 0.7.2 FlashInfer refuses to import beside kernels of another version. A build tag may differ."""
    version = report.system.package("flashinfer-python").value
    for name in ("flashinfer-cubin", "flashinfer-jit-cache"):
        companion = report.system.package(name).value
        if version and companion and version != "0.0.0+unknown" and companion.split("+")[0] != version.split("+")[0]:
            text = f"{code(f'{name}=={companion}')} does not match {code(f'flashinfer-python=={version}')}."
            is_problem = not report.setting("FLASHINFER_DISABLE_VERSION_CHECK").value
            if tuple(map(int, re.findall(r"\d{1,9}", version)[:3])) >= (0, 7, 2):
                text, is_problem = f"{text} FlashInfer warns, and does not use it.", False
            yield Remark("flashinfer-companion", text, is_problem, "flashinfer-companion")
