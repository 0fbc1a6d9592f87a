"""Import torch, ask what only it can answer, then import the engines."""

from __future__ import annotations

import importlib
import importlib.util
import os
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from diagtools.ingest.collect.probes.run_probe import Reply


def probe(reply: Reply, *modules: str) -> None:
    """Send whether torch and each engine import.

    Each of `modules` is like `vllm,vllm._C`: an engine, then its compiled parts, which it imports only on use.
    """
    engines = {names.split(",")[0]: names.split(",")[1:] for names in modules}
    warnings.simplefilter("ignore")
    installed = [name for name in ("torch", *engines) if _exists(name)]
    reply.tell("found", installed)
    if "torch" in installed and _import(reply, "torch"):
        _ask_torch(reply, importlib.import_module("torch"))
    for engine, extensions in engines.items():
        if engine in installed:
            _import(reply, engine, *extensions)


def _exists(module: str) -> bool:
    spec = importlib.util.find_spec(module)
    return spec is not None and spec.origin is not None  # a bare folder of that name is no package


def _import(reply: Reply, package: str, *extensions: str) -> bool:
    reply.tell("busy", package)
    try:
        importlib.import_module(package)
        for extension in filter(_exists, extensions):
            importlib.import_module(extension)
    except BaseException as error:
        reply.tell(package, reply.explain(error))
        return False
    reply.tell(package, True)
    return True


def _ask_torch(reply: Reply, torch: Any) -> None:
    reply.tell("busy", None)
    reply.ask("xnnpack_available", lambda: bool(importlib.import_module("torch.backends.xnnpack").enabled))
    reply.ask("config", torch.__config__.show if hasattr(torch, "__config__") else str)
    if reply.ask("xpu_available", lambda: hasattr(torch, "xpu") and torch.xpu.is_available()):
        reply.ask("xpu_models", lambda: ", ".join(map(torch.xpu.get_device_name, range(torch.xpu.device_count()))))
    if not reply.ask("cuda_available", lambda: torch.cuda.is_available()):
        return
    reply.ask("torch_archs", lambda: " ".join(torch.cuda.get_arch_list()))
    # Older torch sets this variable as it starts CUDA.
    reply.ask("cuda_module_loading", lambda: torch.cuda.init() or os.environ.get("CUDA_MODULE_LOADING", ""))
    if getattr(torch.version, "hip", None):
        devices = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        reply.ask("rocm_gpus", lambda: [f"{device.name} ({device.gcnArchName})" for device in devices])
