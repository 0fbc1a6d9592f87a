"""Which CUDA a driver, a wheel or a compile target needs."""

from __future__ import annotations

import re
from typing import NamedTuple

from diagtools.engines.drivers import Cuda as Cuda
from diagtools.engines.drivers import branch_of as branch_of
from diagtools.engines.drivers import compatibility_admits, cuda_of_driver
from diagtools.engines.drivers import cuda_of as cuda_of
from diagtools.engines.drivers import driver_for_ptx as driver_for_ptx
from diagtools.engines.drivers import is_past_the_table as is_past_the_table
from diagtools.engines.drivers import oldest_driver as oldest_driver
from diagtools.engines.registry import TITLES
from diagtools.engines.release_tables import default_cuda_major as default_cuda_major
from diagtools.engines.release_tables import last_release_on_cuda
from diagtools.facts.fact import UNKNOWN, Fact
from diagtools.facts.report import Report
from diagtools.rules.releases import Engine, released_between
from diagtools.util.text import code

Pair = tuple[int, int]
OLDEST_IN_CUDA_13: Pair = (7, 5)
_FIRST_TOOLKIT = {
    **dict.fromkeys((89, 90), (11, 8)),
    **dict.fromkeys((100, 101, 120), (12, 8)),
    **dict.fromkeys((103, 121), (12, 9)),
    110: (13, 0),
}
_FIRST_WITH_SUFFIX = {"": (0, 0), "a": (12, 0), "f": (12, 9)}
_TARGET = r"""(?x)
    (?: \b(?P<kind>sm|compute)_   # sm_90
      | (?<![\w.]) (?=\d\d?\.)    # or 9.0
    )
    (?P<major>\d\d?) \.? (?P<minor>\d)
    (?P<suffix>[af]?)
    (?P<ptx>\+PTX)?
    (?![\w.])
"""
# Matches: RuntimeError: No CUDA GPUs are available
NO_GPU_FOUND = (
    r"no GPUs found"
    r"|No CUDA GPUs are available"
    r"|Failed to infer device type"
    r"|No accelerator"
    r"|0 active drivers"
    r"|NCCL error[^\n]{0,300}?unhandled cuda error"  # both on one line
    r"|torch\.cuda\.is_available\(\) is False"
)
# Data-centre GPUs.
# Matches: NVIDIA GH200 480GB
_FORWARD_COMPATIBLE = r"Tesla|\b(?:G?[ABH]\d{2,3}[A-Z]?|L\d{1,2}S?|T4|V100S?)\b"


class Target(NamedTuple):
    """One architecture that CUDA code is compiled for, such as `sm_90a`."""

    capability: Pair
    suffix: str = ""  # "a" ties the code to exactly that GPU, and "f" to its family
    is_ptx: bool = False

    @property
    def name(self) -> str:
        """The target as nvcc spells it, such as `sm_90a`."""
        return f"sm_{self.capability[0]}{self.capability[1]}{self.suffix}"

    @property
    def first_toolkit(self) -> Pair | None:
        """The oldest CUDA toolkit that can compile for this target, or None if it is not in our table."""
        first = _FIRST_TOOLKIT.get(10 * self.capability[0] + self.capability[1])
        return max(first, _FIRST_WITH_SUFFIX[self.suffix]) if first else None

    def runs_on(self, gpu: Pair) -> bool:
        """Return whether code for this target runs on a GPU of this compute capability."""
        if self.suffix == "a":
            return gpu == self.capability
        return gpu >= self.capability and (gpu[0] == self.capability[0] or (self.is_ptx and not self.suffix))


def read_targets(text: str | None) -> list[Target]:
    """Return the targets in a list of architectures, in either of its two spellings.

    >>> [(target.name, target.is_ptx) for target in read_targets("sm_80 compute_90")]
    [('sm_80', False), ('sm_90', True)]
    >>> [(target.name, target.is_ptx) for target in read_targets("8.0;9.0a+PTX")]
    [('sm_80', False), ('sm_90a', True)]
    """
    targets = []
    for match in re.finditer(_TARGET, text or ""):
        is_ptx = match["kind"] == "compute" or bool(match["ptx"])
        targets.append(Target((int(match["major"]), int(match["minor"])), match["suffix"], is_ptx))
    return targets


def dotted(pair: Pair) -> str:
    """Return a version or a compute capability as text, such as `12.8`."""
    return f"{pair[0]}.{pair[1]}"


def torch_cuda(report: Report) -> Cuda | None:
    """Return the CUDA version that torch was built for, or None if the report does not say."""
    return cuda_of(report.system.torch_cuda.value) or cuda_in_tag(report.system.package("torch").value)


def cuda_in_tag(version: str | None) -> Cuda | None:
    """Return the CUDA version in a build tag: 12.8 for `2.8.0+cu128`."""
    tag = re.search(r"[+.]cu(?P<major>\d\d)(?P<minor>\d)\b", version or "")
    return Cuda(int(tag["major"]), int(tag["minor"])) if tag else None


def builds_for_cuda(engine: Engine, major: int) -> str:
    """Return a sentence, with a leading space, that names the last release whose default wheel is for this CUDA.

    It is empty if the reporter's release is not newer than that one.
    """
    last = last_release_on_cuda(engine.name, major)
    if last is None or released_between(engine.version, "0", last) or engine.version.value == last:
        return ""
    return f" {TITLES[engine.name]}'s default wheel is for CUDA {major} up to {last}."


def driver_cuda(report: Report) -> Fact:
    """Return the newest CUDA version that the driver supports."""
    stated, driver = report.system.fact("driver_cuda"), report.system.driver
    if cuda_of(stated.value):
        return stated
    level = cuda_of_driver(driver.value)
    return Fact(str(level), driver.place, "inferred", f"from driver {code(driver.value, 20)}") if level else UNKNOWN


def compatibility_setting(report: Report) -> Fact:
    """Return the name of the variable that puts NVIDIA's forward-compatibility libraries ahead of the driver's."""
    switch = report.setting("VLLM_ENABLE_CUDA_COMPATIBILITY")
    path = report.setting("LD_LIBRARY_PATH")
    if switch.switch:
        return Fact("VLLM_ENABLE_CUDA_COMPATIBILITY", switch.place, switch.origin)
    if re.search(r"[/-]compat(?:[/:]|$)", path.value or ""):
        return Fact("LD_LIBRARY_PATH", path.place, path.origin)
    return UNKNOWN


def compatibility_advice(report: Report, cuda: Cuda | None) -> list[str]:
    """Return the advice on how to keep an old driver, which NVIDIA allows on data-centre GPUs only."""
    if any(not re.search(_FORWARD_COMPATIBLE, gpu.name) or "RTX" in gpu.name for gpu in report.gpus_in_use):
        return []
    admitted = compatibility_admits(cuda, report.system.driver.value)
    if admitted is False:
        return []
    package = f"`cuda-compat-{cuda.major}-{cuda.minor}`" if cuda else "`cuda-compat`"
    use = "put its folder first on `LD_LIBRARY_PATH`"
    if report.engine == "vllm" and released_between(report.system.package("vllm"), "0.17.0"):
        use = "set `VLLM_ENABLE_CUDA_COMPATIBILITY=1` and `VLLM_CUDA_COMPATIBILITY_PATH` to its folder"
    caveat = "" if admitted else " It works with some driver branches only: see NVIDIA's table."
    return [f"To keep the driver on a data-centre GPU, install NVIDIA's {package} and {use}.{caveat}"]
