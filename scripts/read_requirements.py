"""Read from a release's wheel which torch, FlashInfer, CuTe DSL and CUDA it was made for."""

from __future__ import annotations

import re
from email.parser import HeaderParser

from packaging.requirements import Requirement
from packaging.version import Version

from diagtools.engines.engine import Server
from diagtools.engines.vllm import VLLM
from diagtools.facts.system import package_name
from diagtools.tasks.leads.skew import pinned
from diagtools.upstream.release_files import Release

# Fixed, so that the tables do not depend on the machine that writes them.
_CUDA_HOST = {
    "platform_system": "Linux",
    "sys_platform": "linux",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "python_version": "3.12",
    "python_full_version": "3.12.0",
}
_DECLARES_ITS_CUDA = Version("0.11.0")
# os.getenv("VLLM_MAIN_CUDA_VERSION", "").lower() or "12.9"
_MAIN_CUDA = re.compile(r'getenv\(\s*"VLLM_MAIN_CUDA_VERSION",[^:]{0,80}?"(?P<toolkit>(?P<major>\d+)\.\d+)"')


def read_requirements(engine: Server, release: Release) -> dict[str, str]:
    """Return the release's row for `release_tables.py`. What the wheel does not say is left out."""
    required = _required_on_cuda(engine, release)
    specifiers = {package_name(requirement.name): str(requirement.specifier) for requirement in required}
    if engine is VLLM:
        cuda_major, toolkit = _cuda_of_vllm(release)
    else:
        bound = re.match(r"[>=]=(\d+)", specifiers.get("cuda-python", ""))
        cuda_major, toolkit = bound[1] if bound else None, None
    row = {
        "torch": pinned(required, "torch"),
        "flashinfer": pinned(required, "flashinfer-python"),
        "flashinfer_cubin": "required" if engine is VLLM and "flashinfer-cubin" in specifiers else None,
        "cutlass_dsl": specifiers.get("nvidia-cutlass-dsl"),
        "cuda_major": cuda_major,
        "cuda_toolkit": toolkit,
    }
    return {column: str(value) for column, value in row.items() if value}


def _cuda_of_vllm(release: Release) -> tuple[str | None, str | None]:
    if release.version < _DECLARES_ITS_CUDA:
        return "12", None  # the main library of each of these links libcudart.so.12
    found = _MAIN_CUDA.search(release.read("vllm/envs.py"))
    return (found["major"], found["toolkit"]) if found else (None, None)


def _required_on_cuda(engine: Server, release: Release) -> list[Requirement]:
    # Unlike `skew.requirements_in`, this raises on a line that it cannot parse: a table must not lose a pin unseen.
    listed = map(Requirement, HeaderParser().parsestr(release.metadata()).get_all("Requires-Dist", []))
    machine = {**_CUDA_HOST, "extra": engine.install_extra}
    return [requirement for requirement in listed if not requirement.marker or requirement.marker.evaluate(machine)]
