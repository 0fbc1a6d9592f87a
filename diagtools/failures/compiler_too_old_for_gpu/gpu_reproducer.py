"""Compile with the installed Triton for a GPU that the ptxas in its wheel does not know."""

from __future__ import annotations

import importlib
import os
import shutil
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

from diagtools.rules import NotAffectedError, Observation, Sandbox, UnavailableError

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

GPUS = {121: "a DGX Spark", 110: "a Jetson Thor"}
VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")


def run(sandbox: Sandbox, rank: Rank, *, ptxas: str) -> Observation:
    sandbox.use_installed("triton")
    kernel = importlib.import_module("diagtools.harness.gpu.triton_kernel")
    bundled = list(Path(kernel.triton.__file__).with_name("backends").glob("nvidia/bin/ptxas*"))
    if not bundled:
        raise UnavailableError("this Triton brings no ptxas of its own")
    target = next((target for target in GPUS if not any(_knows(tool, target) for tool in bundled)), None)
    if target is None:
        raise NotAffectedError("this Triton's own ptxas knows both `sm_110a` and `sm_121a`")
    sandbox.stand_in(f"{GPUS[target]}: we compile a one-line kernel for its `sm_{target}a`, and launch nothing")
    for name in VARIABLES:
        os.environ.pop(name, None)
    if ptxas == "toolkit":
        os.environ.update(dict.fromkeys(VARIABLES, _toolkits_ptxas(target)))
    observed = {"triton": kernel.triton.__version__, "target": f"sm_{target}a"}
    compiler = "the toolkit's ptxas" if ptxas == "toolkit" else f"the ptxas of Triton {observed['triton']}"
    try:
        size = kernel.compile_for(target, "fp16")
    except Exception as error:
        if "is not defined for option 'gpu-name'" not in str(error):
            raise
        return Observation(f"{compiler} refused `sm_{target}a`", "reported-error", observed, error)
    return Observation(f"{compiler} built {size:,} bytes for `sm_{target}a`", None, observed)


def _knows(ptxas: Path | str, target: int) -> bool:
    return f"'sm_{target}a'" in subprocess.run([ptxas, "--help"], capture_output=True, text=True, check=True).stdout


def _toolkits_ptxas(target: int) -> str:
    folders = [f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin", *os.get_exec_path()]
    found = shutil.which("ptxas", path=os.pathsep.join(folders))
    if not (found and _knows(found, target)):
        raise UnavailableError(f"no toolkit here knows `sm_{target}a`; name CUDA 13 in CUDA_HOME")
    return found
