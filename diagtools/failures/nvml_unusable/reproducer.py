"""Let vLLM detect its platform through nvidia-ml-py, with and without the driver's library."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from diagtools.rules import NotApplicableError, Observation, Sandbox, UnavailableError

LIBRARY = "libnvidia-ml.so.1"


def run(sandbox: Sandbox, driver: bool = False) -> Observation:
    home = sandbox.find("class DeviceConfig", "vllm/config/device")
    if home is None:
        raise UnavailableError("the scenario needs vllm/config/device.py, which came in 0.11.0")
    nvml = _nvml(sandbox)
    if driver:
        sandbox.stand_in(f"`{LIBRARY}`, which starts and counts one GPU")
        nvml.CDLL = lambda name: _OneGpu()
    elif _is_installed():
        sandbox.stand_in(f"a machine without `{LIBRARY}`: this one has it, so it is sought under a name that is absent")
        nvml.CDLL = lambda name: ctypes.CDLL(f"absent-{name}")
    platforms = _cuda_detection(sandbox, nvml)
    config = object.__new__(sandbox.load(home).DeviceConfig)
    config.device = "auto"
    try:
        config.__post_init__()
    except RuntimeError as error:
        if "Failed to infer device type" not in str(error) or not any("NVML Shared" in line for line in sandbox.log):
            raise
        summary = "NVML's library was not found, and vLLM could not infer a device type"
        return Observation(summary, "reported-error", {"platform": type(platforms.current_platform).__name__}, error)
    observed = {"platform": type(platforms.current_platform).__name__, "device_type": config.device_type}
    return Observation(f"NVML started, and vLLM chose the device type `{config.device_type}`", None, observed)


def _nvml(sandbox: Sandbox) -> Any:
    try:
        return sandbox.load("vllm.third_party.pynvml")
    except NotApplicableError:  # a fetched release has no vendored files
        sandbox.use_installed("pynvml")
        sandbox.stand_in("the installed nvidia-ml-py, for vLLM's own copy of it")
        return importlib.import_module("pynvml")


def _is_installed() -> bool:
    try:
        ctypes.CDLL(LIBRARY)
    except OSError:
        return False
    return True


def _cuda_detection(sandbox: Sandbox, nvml: Any) -> Any:
    def resolve(qualified: str) -> Any:
        module, _, name = qualified.rpartition(".")
        return getattr(sandbox.load(module), name)

    def log(message: str, *arguments: object) -> None:
        sandbox.log.append(f"DEBUG {message % arguments}")

    sandbox.stand_in(
        "vLLM's import helpers and package metadata, as a CUDA build's; other platforms and plug-ins are not tried",
        import_pynvml=lambda: nvml,
        resolve_obj_by_qualname=resolve,
        load_plugins_by_group=lambda group: {},
    )
    sandbox.allow("vllm.platforms.interface")
    platforms = sandbox.load("vllm.platforms")
    vars(platforms).update(
        builtin_platform_plugins={"cuda": platforms.cuda_platform_plugin},
        vllm_version_matches_substr=lambda part: False,
        logger=SimpleNamespace(debug=log, info=log),
    )
    return platforms


class _OneGpu:
    """Each of NVML's functions returns success. Only the count has an answer."""

    def __getattr__(self, name: str) -> Callable[..., int]:
        def call(*arguments: Any) -> int:
            if name.startswith("nvmlDeviceGetCount"):
                arguments[0]._obj.value = 1
            return 0

        return call
