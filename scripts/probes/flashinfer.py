"""Run vLLM's test of whether an installed FlashInfer can be used."""

from __future__ import annotations

from types import SimpleNamespace

from diagtools.engines.decision_table import Tree
from diagtools.harness.sandbox import Sandbox
from scripts.probes.grid import NO_YES, tree
from scripts.probes.machine import Platform, clear_caches


def ask(sandbox: Sandbox) -> dict[str, Tree]:
    """Return whether this release uses FlashInfer, by its cubins and by where nvcc is."""
    Platform(sandbox)
    sandbox.allow("vllm.envs")
    utils = sandbox.load("vllm.utils.flashinfer")

    def is_used(cubin: bool, nvcc: str) -> bool:
        def which(program: str) -> str | None:
            if program == "nvcc":
                return "/cuda/bin/nvcc" if nvcc == "PATH" else None
            return None if program.endswith("/nvcc") and nvcc == "nowhere" else program

        installed = {"flashinfer": True, "flashinfer_cubin": cubin or None}
        utils.importlib = SimpleNamespace(util=SimpleNamespace(find_spec=installed.get))
        utils.shutil = SimpleNamespace(which=which)
        clear_caches(utils)
        return bool(utils.has_flashinfer())

    return {"flashinfer is used": tree(is_used, cubin=NO_YES, nvcc=("PATH", "CUDA_HOME", "nowhere"))}
