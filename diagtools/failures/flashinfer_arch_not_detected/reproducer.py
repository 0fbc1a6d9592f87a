"""Ask FlashInfer for its sampler's build on an SM 12.0 GPU, beside a toolkit of a given version."""

from __future__ import annotations

from diagtools.harness.jit_sandbox import isolated_jit, stand_in_toolkit
from diagtools.rules import Observation, Sandbox


def run(sandbox: Sandbox, toolkit: str) -> Observation:
    with isolated_jit(sandbox, gpu=(12, 0)) as scratch:
        stand_in_toolkit(sandbox, scratch, toolkit)
        sampling, core = sandbox.load("flashinfer.jit.sampling"), sandbox.load("flashinfer.jit.core")
        targets = sorted(f"{major}.{minor}" for major, minor in core.current_compilation_context.TARGET_CUDA_ARCHS)
        observed = {"toolkit": toolkit, "targets": targets}
        try:
            sampling.gen_sampling_module()
        except RuntimeError as error:
            # Any fault of a stand-in would empty the list too, so the logged reason must be the toolkit.
            if "sm75 or higher" not in str(error) or not any("requires CUDA >=" in line for line in sandbox.log):
                raise
            summary = f"with CUDA {toolkit}, FlashInfer dropped the SM 12.0 GPU and then called it older than sm75"
            return Observation(summary, "reported-error", observed, error)
    summary = f"with CUDA {toolkit}, FlashInfer planned a build for {', '.join(targets)}; nothing was compiled"
    return Observation(summary, None, observed)
