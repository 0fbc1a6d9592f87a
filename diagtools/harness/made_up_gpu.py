"""For the scenarios in which vLLM chooses a backend for a GPU that is not there. Run in a child."""

from __future__ import annotations

import inspect
import pkgutil
from typing import Any

import torch

from diagtools.harness.sandbox import Sandbox
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.observation import Observation, call_with_known

_ATTENTION = (
    *("vllm.attention.backends.abstract", "vllm.attention.backends.registry", "vllm.attention.selector"),
    *("vllm.v1.attention.backend", "vllm.v1.attention.backends.registry", "vllm.v1.attention.selector"),
    "vllm.utils.flashinfer",
)


def cuda_platform(sandbox: Sandbox, capability: tuple[int, int]) -> Any:
    """Return vLLM's own CUDA platform, told that the GPU has this compute capability."""
    nvml = sandbox.settings("pynvml", nvmlDeviceGetCount=lambda: 1)
    sandbox.stand_in("NVML, which counts one GPU", import_pynvml=lambda: nvml)
    sandbox.allow("vllm.envs", "vllm.platforms.interface")
    level = sandbox.load("vllm.platforms.interface").DeviceCapability(*capability)
    platform = sandbox.load("vllm.platforms.cuda").CudaPlatformBase
    platform.get_device_capability = classmethod(lambda cls, device_id=0: level)
    sandbox.stand_in("the GPU: compute capability {}.{}".format(*capability), current_platform=platform())
    return platform


def select_attention(
    sandbox: Sandbox, backend: str, capability: tuple[int, int], refusals: tuple[str, ...], **model: Any
) -> Observation:
    """Ask for one backend. `refusals` are the wordings of the one reason that counts as the failure."""
    home = sandbox.find("def validate_configuration(", "vllm/attention/backends/abstract") or sandbox.find(
        "def validate_configuration(", "vllm/v1/attention/backend."
    )
    if home is None:
        raise UnavailableError("this build checks a backend only later, in code that the scenario does not run")
    sandbox.allow(*_ATTENTION, f"vllm.v1.attention.backends.{backend.lower()}")
    engine = sandbox.settings("vllm_config", attention_config=sandbox.settings("attention", use_trtllm_attention=None))
    sandbox.stand_in(
        "the engine's default configuration, its import helper, and the check that NVIDIA's kernel server answers",
        resolve_obj_by_qualname=lambda name: pkgutil.resolve_name(":".join(name.rsplit(".", 1))),
        get_current_vllm_config=lambda: engine,
        get_current_vllm_config_or_none=lambda: None,
    )
    platform = cuda_platform(sandbox, capability)
    sandbox.load("vllm.utils.flashinfer").has_nvidia_artifactory = lambda: True
    package = home.partition(".attention")[0] + ".attention"
    chosen = sandbox.load(f"{package}.backends.registry").AttentionBackendEnum[backend]
    if not inspect.isclass(chosen.get_class()):
        raise AssertionError("the backend is a placeholder, which would accept anything")
    layer = {"dtype": torch.bfloat16, "kv_cache_dtype": "auto", "block_size": 16, "use_mla": False}
    layer |= {"has_sink": False, "use_sparse": False, "use_mm_prefix": False, "attn_type": "decoder", **model}
    if "attn_selector_config" in inspect.signature(platform.get_attn_backend_cls).parameters:
        layer = {"attn_selector_config": sandbox.load(f"{package}.selector").AttentionSelectorConfig(**layer)}
    observed = {"backend": backend, **model}
    try:
        path = call_with_known(platform.get_attn_backend_cls, selected_backend=chosen, **layer)
    except ValueError as error:
        if not any(f"'{reason}'" in str(error) for reason in refusals):
            raise
        return Observation(f"vLLM refused {backend} for this layer", "reported-error", observed, error)
    return Observation(f"vLLM chose {path.rpartition('.')[2]}; no kernel was run", None, observed)
