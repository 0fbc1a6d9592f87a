"""Import the module in which FlashInfer looks for its kernel packages, beside a `flashinfer-cubin`."""

from __future__ import annotations

from diagtools.harness.jit_sandbox import isolated_jit
from diagtools.rules import Observation, Sandbox

STALE = "0.4.1"  # older than every release that has a wheel


def run(sandbox: Sandbox, cubin: str) -> Observation:
    with isolated_jit(sandbox, gpu=(10, 0)) as scratch:
        own = sandbox.load("flashinfer.version").__version__
        theirs, folder = own if cubin == "matching" else STALE, scratch / "flashinfer_cubin"
        description = f"`flashinfer-cubin`, with no kernels, declaring version {theirs}"
        sandbox.stand_in_module("flashinfer_cubin", description, __version__=theirs, get_cubin_dir=lambda: str(folder))
        observed = {"flashinfer": own, "flashinfer_cubin": theirs}
        try:
            used = folder == sandbox.load("flashinfer.jit.env").FLASHINFER_CUBIN_DIR
        except RuntimeError as error:
            if "does not match flashinfer version" not in str(error):
                raise
            return Observation(
                f"FlashInfer refused to import beside cubins {theirs}", "reported-error", observed, error
            )
    summary = f"FlashInfer's JIT settings loaded, and {'used' if used else 'ignored'} cubins {theirs}"
    return Observation(summary, None, {**observed, "package_used": used})
