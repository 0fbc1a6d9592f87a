"""Compile a kernel that loads FP8 with the installed Triton, for an A100."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

TRITON_TYPES = {"fp8_e4m3": "fp8e4nv", "fp8_e5m2": "fp8e5"}


def run(sandbox: Sandbox, rank: Rank, *, dtype: str) -> Observation:
    sandbox.use_installed("triton")
    sandbox.stand_in("an A100: we compile a one-line kernel for its compute capability 8.0, and launch nothing")
    kernel = importlib.import_module("diagtools.harness.gpu.triton_kernel")
    observed = {"triton": kernel.triton.__version__}
    try:
        size = kernel.compile_for(80, TRITON_TYPES[dtype])
    except Exception as error:
        if "not supported in this architecture" not in str(error):
            raise
        return Observation(f"Triton {observed['triton']} refused `{dtype}` for 8.0", "reported-error", observed, error)
    return Observation(f"Triton {observed['triton']} built {size:,} bytes that load `{dtype}` on 8.0", None, observed)
