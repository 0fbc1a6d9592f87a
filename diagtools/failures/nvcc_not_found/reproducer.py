"""Have FlashInfer write its sampler's build file, on a machine with or without a CUDA toolkit."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import torch

from diagtools.harness.jit_sandbox import isolated_jit, stand_in_toolkit
from diagtools.rules import Observation, Sandbox, UnavailableError

CUDA = "12.9"


def run(sandbox: Sandbox, toolkit: bool) -> Observation:
    with isolated_jit(sandbox, gpu=(9, 0)) as scratch:
        _hide_real_toolkit(sandbox, scratch)
        if toolkit:
            stand_in_toolkit(sandbox, scratch, CUDA)
        spec = sandbox.load("flashinfer.jit.sampling").gen_sampling_module()
        try:
            spec.write_ninja()
        except RuntimeError as error:
            if "Could not find nvcc" not in str(error):
                raise
            return Observation("FlashInfer found no nvcc for the sampler's build", "reported-error", {}, error)
        if os.environ["CUDA_HOME"] not in spec.ninja_path.read_text():
            raise AssertionError("the build file does not name the toolkit")
    return Observation("FlashInfer wrote a build file for the toolkit in `CUDA_HOME`; nothing was compiled")


def _hide_real_toolkit(sandbox: Sandbox, scratch: Path) -> None:
    which = shutil.which("which")
    if which is None:
        raise UnavailableError("this machine lacks `which`, with which FlashInfer looks for nvcc")
    (scratch / "which").symlink_to(which)
    os.environ["PATH"] = str(scratch)
    exists = os.path.exists
    os.path.exists = lambda path: path != "/usr/local/cuda" and exists(path)
    torch.version.cuda = CUDA
    sandbox.stand_in(f"a machine with torch for CUDA {CUDA}, no nvcc on `PATH` and no `/usr/local/cuda`")
