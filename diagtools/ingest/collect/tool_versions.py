"""The versions that compilers and other programs print."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from diagtools.facts.fact import Fact, absent
from diagtools.ingest.collect.answers import failed, measured, tool_fact
from diagtools.ingest.collect.probe_processes import Children, ProbeProcess

_NVCC = r"release .+ V(\S+)"
_VERSIONS = {
    "gcc": ("gcc", r"(?:gcc|Apple) (.+)"),
    "clang": ("clang", r"clang version (.+)"),
    "cmake": ("cmake", r"cmake (.+)"),
    "nvcc": ("nvcc", _NVCC),
    "rocm": ("hipcc", r"HIP version: (\S+)"),
}
_XPU_PACKAGES = {
    "igc_version": "intel-igc-core(?:-2)?|libigc[12]",
    "igdgmm_version": r"libigdgmm\d*|intel-gmmlib",
    "level_zero_loader_version": "level-zero|libze1",
    "level_zero_driver_version": "libze-intel-gpu1|intel-level-zero-gpu",
}
_DEFAULT_TOOLKIT = "/usr/local/cuda"


class Tools:
    """The programs whose versions a dump shows. They all start at once, and the methods wait for them."""

    def __init__(self, children: Children) -> None:
        self._children = children
        self._versions = {key: children.tool(program, "--version") for key, (program, _) in _VERSIONS.items()}
        self._nvcc_path = _nvcc_of_flashinfer(children.variables)
        on_path = shutil.which("nvcc", path=children.variables.get("PATH"))
        self._nvcc = children.tool("nvcc" if self._nvcc_path == on_path else self._nvcc_path, "--version")
        self._libraries = children.tool(shutil.which("ldconfig") or "/sbin/ldconfig", "-p")
        self._cpu = children.tool(*(("sysctl", "-n", "machdep.cpu.brand_string") if _on_macos() else ("lscpu",)))
        self._rocm_links = children.tool("rocm-smi", "--showtopo")

    def facts(self) -> dict[str, Fact]:
        """Return each program's version."""
        return {
            **{key: tool_fact(self._versions[key], pattern) for key, (_, pattern) in _VERSIONS.items()},
            "flashinfer_nvcc": tool_fact(self._nvcc, _NVCC),
            "flashinfer_nvcc_path": measured(self._nvcc_path),
            "cudnn": self._cudnn(),
            "cpu": self._cpu_name(),
        }

    def printed(self) -> dict[str, str]:
        """Return the outputs that the dump shows whole."""
        outputs = {"cpu": self._cpu, "rocm_topology": self._rocm_links}
        return {key: text for key, child in outputs.items() if not child.finish() and (text := _output(child))}

    def xpu_facts(self) -> dict[str, Fact]:
        """Return the versions of Intel's compiler and drivers."""
        compiler = self._children.tool("icpx", "--version")
        listing = ("dpkg-query", "-W") if shutil.which("dpkg-query") else ("rpm", "-qa", "--qf", "%{NAME} %{VERSION}\n")
        packages = self._children.tool(*listing)
        return {
            "oneapi_compiler": tool_fact(compiler, r"Compiler (\S+)"),
            "sycl_version": tool_fact(compiler, r"\((\d[\d.]+)\)"),
            **{key: tool_fact(packages, rf"(?m)^(?:{name})(?::\w+)?\s(\S+)") for key, name in _XPU_PACKAGES.items()},
        }

    def _cpu_name(self) -> Fact:
        found = tool_fact(self._cpu, "(.+)" if _on_macos() else r"(?m)^\s*Model name:\s*(.+)")
        return failed("lscpu is not installed") if found.gap else found

    def _cudnn(self) -> Fact:
        if trouble := self._libraries.finish():
            return failed(f"ldconfig: {trouble}")
        paths = sorted(set(map(os.path.realpath, re.findall(r"=> (\S*/libcudnn\.so\S*)", _output(self._libraries)))))
        return measured(" or ".join(paths)) if paths else absent("none in the system's libraries")


def _on_macos() -> bool:
    return sys.platform == "darwin"


def _output(child: ProbeProcess) -> str:
    return "".join(child.lines).strip()


def _nvcc_of_flashinfer(variables: Mapping[str, str]) -> str:
    """In the order of `get_cuda_path` in flashinfer/jit/cpp_ext.py."""
    home = variables.get("CUDA_HOME") or variables.get("CUDA_PATH")
    if home is None:
        on_path = shutil.which("nvcc", path=variables.get("PATH"))
        home = str(Path(on_path).parent.parent) if on_path else _DEFAULT_TOOLKIT
    return variables.get("FLASHINFER_NVCC", "$cuda_home/bin/nvcc").replace("$cuda_home", home)
