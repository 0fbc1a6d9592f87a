"""What SGLang chose, and how much memory it took, read from its own objects."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any

import torch

from diagtools.harness.simulation import ledger, tensors
from diagtools.harness.simulation.patching import around

_RUNNERS: list[Any] = []


def of_arguments(server_args: Any) -> None:
    """Report what the arguments were resolved to. From 1.0 on they stay as given, and a view has the results."""
    view = getattr(sys.modules.get("sglang.srt.arg_groups.overrides"), "resolving_view", None)
    resolved = view(server_args) if view else server_args
    switches = [name for name in dir(server_args) if re.fullmatch(r"enable_\w*fus\w+|\w+_fusion_backend", name)]
    fusions = [name for name in switches if getattr(resolved, name)]
    ledger.tell(chosen={"attention": resolved.attention_backend, "block_size": resolved.page_size, "fusion": fusions})


def of_model(model: Any) -> None:
    """Report the kernels of the target model, which is built before a draft model."""
    if _RUNNERS:
        return
    found: dict[str, list[str]] = {"moe": [], "linear": []}
    for layer in model.modules():
        method = getattr(layer, "quant_method", None)
        bases = {base.__name__ for base in type(method).__mro__}
        if "FusedMoEMethodBase" in bases:
            backend = getattr(getattr(method, "runner", None), "runner_backend", None)
            found["moe"].append(backend.value if backend else type(method).__name__)
        elif "LinearMethodBase" in bases:
            kernel = getattr(method, "w8a8_block_fp8_linear", None) if getattr(method, "block_quant", False) else None
            found["linear"].append(getattr(kernel, "__name__", type(getattr(layer, "scheme", None) or method).__name__))
    chosen = {choice: ", ".join(dict.fromkeys(names)) for choice, names in found.items()}
    ledger.tell(chosen=chosen)


def watch(runner: Any) -> None:
    """Report a loaded model, then its cache, and the start of its first pass."""
    of_model(runner.model)
    _RUNNERS.append(runner)
    after_loading = tensors.bytes_on_gpu()

    def report_the_cache() -> None:
        if runner is _RUNNERS[0]:
            of_arguments(runner.server_args)
            ledger.tell(
                kv_cache_bytes=tensors.bytes_on_gpu() - after_loading, kv_cache_tokens=runner.max_total_num_tokens
            )

    for name in ("init_memory_pool", "alloc_memory_pool"):

        @around(runner, name)
        def allocate(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            ledger.enter("kv-cache")
            result = original(*args, **kwargs)
            report_the_cache()
            return result

    def on_first_call(*arguments: Any) -> None:
        hook.remove()
        ledger.enter("forward")

    hook = torch.nn.modules.module.register_module_forward_pre_hook(on_first_call)
