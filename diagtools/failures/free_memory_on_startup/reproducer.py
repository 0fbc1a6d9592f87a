"""Have vLLM ask for its share of an 80 GiB GPU of which 20 GiB is taken."""

from __future__ import annotations

from types import SimpleNamespace

from diagtools.rules import Observation, Sandbox, UnavailableError

GIB = 2**30
FREE, TOTAL = 60 * GIB, 80 * GIB


def run(sandbox: Sandbox, share: float) -> Observation:
    home = sandbox.find("def request_memory(", "vllm/v1/worker/")
    if home is None:
        raise UnavailableError("this build makes the check inside its GPU worker, which the scenario does not run")
    sandbox.stand_in("the GPU's memory reading, 60 of 80 GiB free; the cache's configuration, not extensible")
    sandbox.allow("vllm.utils.mem_utils", "vllm.utils.mem_constants")
    reading = SimpleNamespace(free_memory=FREE, total_memory=TOTAL, device_="cuda:0")
    config = SimpleNamespace(
        gpu_memory_utilization=share, resolved_gpu_memory_utilization=share, enable_extensible_kv_cache=False
    )
    observed = {"share": share, "free_gib": FREE / GIB, "total_gib": TOTAL / GIB}
    try:
        granted = sandbox.load(home).request_memory(reading, config)
    except ValueError as error:
        if "on startup is less than" not in str(error):
            raise
        return Observation(f"vLLM refused a share of {share} with 60 of 80 GiB free", "reported-error", observed, error)
    return Observation(f"vLLM took a budget of {granted / GIB:.1f} GiB, with 60 free", None, observed)
