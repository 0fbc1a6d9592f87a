"""Ask vLLM for its all-reduce workspace where the hardware has no multicast."""

from __future__ import annotations

import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from diagtools.rules import NotApplicableError, Observation, Sandbox, call_with_known

RANKS = 2
MODULE = "vllm.distributed.device_communicators.flashinfer_all_reduce"
BACKEND_VARIABLE = "VLLM_FLASHINFER_ALLREDUCE_BACKEND"


def require_workspace_getter(sandbox: Sandbox) -> None:
    """Raise NotApplicableError unless this build can make an MNNVL all-reduce workspace."""
    if sandbox.find("def get_fi_ar_workspace(", MODULE.replace(".", "/")) is None:
        raise NotApplicableError("this build has no MNNVL all-reduce workspace")


def run(sandbox: Sandbox) -> Observation:
    require_workspace_getter(sandbox)
    if sandbox.find("def create_allreduce_fusion_workspace(", "flashinfer/comm/allreduce") is None:
        raise NotApplicableError("this FlashInfer has no all-reduce workspace factory")
    cluster = SimpleNamespace(nodes=1, built=[])
    _stand_in_for_hardware(sandbox, cluster)
    _connect_flashinfer(sandbox, cluster)
    sandbox.allow("vllm.envs")
    module = sandbox.load(MODULE)
    fresh_state = dict(vars(module))

    def ask(nodes: int, backend: str | None = None) -> dict[str, Any]:
        vars(module).update(fresh_state)
        cluster.nodes, cluster.built = nodes, []
        if backend:
            os.environ[BACKEND_VARIABLE] = backend
        return _ask_for_workspace(module, cluster)

    one_node = ask(nodes=1)
    logged = len(sandbox.log)
    others = {"two_nodes": ask(nodes=2), "mnnvl_requested": ask(nodes=1, backend="mnnvl")}
    del sandbox.log[logged:]  # the log shown is that of the case that is judged
    observed = {**one_node, **others}
    if _keeps_null_pointer(one_node):
        summary = "vLLM accepted an MNNVL workspace with a null `mc_ptr`; the crash itself was not run"
        return Observation(summary, "precondition", observed)
    summary = f"on one node vLLM {_in_words(one_node)}; on two nodes it {_in_words(others['two_nodes'])}"
    if _keeps_null_pointer(others["mnnvl_requested"]):
        summary += f". Only the one-node default is safe: `{BACKEND_VARIABLE}=mnnvl` gets the null pointer"
    return Observation(summary, None, observed)


def _ask_for_workspace(module: Any, cluster: SimpleNamespace) -> dict[str, Any]:
    request = {
        "world_size": RANKS,
        "rank": 0,
        "max_token_num": 16,
        "hidden_dim": 256,
        "dtype": torch.bfloat16,
        "group": SimpleNamespace(group_name="tp"),
    }
    with _TensorsOnCpu():
        if hasattr(module, "initialize_fi_ar_workspace"):
            try:
                module.initialize_fi_ar_workspace(**request)
            except RuntimeError as error:
                # These releases leave it to their caller to turn FlashInfer's refusal into "off".
                if "multicast" not in str(error):
                    raise
        workspace = call_with_known(module.get_fi_ar_workspace, **request)
    # vLLM turns any exception into a fallback, so a faulty stand-in would pass for the fix.
    for attempt in cluster.built:
        if isinstance(attempt, Exception) and "does not support multicast" not in str(attempt):
            raise attempt
    return {
        "backend": "off" if workspace is None else workspace.backend,
        "mc_ptr": getattr(workspace, "mc_ptr", None),
        "destroyed": any(getattr(attempt, "_destroyed", False) for attempt in cluster.built),
        "flashinfer_refused": any(isinstance(attempt, Exception) for attempt in cluster.built),
    }


def _keeps_null_pointer(case: dict[str, Any]) -> bool:
    return bool(case["backend"] == "mnnvl" and not case["mc_ptr"])


def _in_words(case: dict[str, Any]) -> str:
    choice = {"off": "turned fusion off", "trtllm": "chose TRTLLM", "mnnvl": "kept the null pointer"}
    if case["destroyed"]:
        return f"destroyed the null workspace and {choice[case['backend']]}"
    return choice[case["backend"]] + (" after FlashInfer refused MNNVL" if case["flashinfer_refused"] else "")


def _connect_flashinfer(sandbox: Sandbox, cluster: SimpleNamespace) -> None:
    comm = "flashinfer.comm"
    sandbox.allow(*(f"{comm}.{name}" for name in ("mapping", "mnnvl", "workspace_base", "trtllm_mnnvl_ar")))
    sandbox.stand_in("FlashInfer's `round_up`", round_up=lambda size, step: -(-size // step) * step)
    allreduce = sandbox.load(f"{comm}.allreduce")
    allreduce.TRTLLMAllReduceFusionWorkspace = lambda **sizes: SimpleNamespace(backend="trtllm")
    sandbox.load(f"{comm}.mnnvl").TorchDistBackend.barrier = lambda self: None

    def create(**request: Any) -> Any:
        try:
            cluster.built.append(call_with_known(allreduce.create_allreduce_fusion_workspace, **request))
        except Exception as error:
            cluster.built.append(error)
            raise
        return cluster.built[-1]

    sandbox.stand_in(
        "FlashInfer's TRTLLM workspace, which always comes up, and its barrier between ranks",
        create_allreduce_fusion_workspace=create,
    )


def _stand_in_for_hardware(sandbox: Sandbox, cluster: SimpleNamespace) -> None:
    def allocate(size: int, *placement: Any) -> tuple[list[int], torch.Tensor, SimpleNamespace]:
        pointers = [1] * RANKS
        handle = SimpleNamespace(buffer_size=size, buffer_ptrs=pointers, buffer_ptrs_dev=1, multicast_ptr=0)
        return pointers, torch.empty(size // 4), handle

    sandbox.stand_in(
        "GPUs without multicast: torch's symmetric memory gives multicast pointer 0, and every CUDA "
        "driver query answers 0",
        _alloc_symm_buffer_bytes=allocate,
        checkCudaErrors=lambda result: 0,
    )
    vars(torch.cuda).update(current_device=lambda: 0, device_count=lambda: RANKS, synchronize=lambda: None)
    vars(torch.accelerator).update(current_device_index=lambda: 0)
    vars(torch.distributed).update(
        is_initialized=lambda: True,
        get_rank=lambda group=None: 0,
        get_world_size=lambda group=None: RANKS,
        all_gather_object=lambda gathered, own, group=None: gathered.__setitem__(slice(None), [own] * RANKS),
    )
    capability = SimpleNamespace(to_int=lambda: 90)
    sandbox.stand_in(
        f"the ranks and devices: rank 0 of {RANKS} Hopper GPUs, with tensors kept on the CPU",
        get_node_count=lambda: cluster.nodes,
        _node_count=lambda group: cluster.nodes,
        get_current_vllm_config_or_none=lambda: None,
        FI_MNNVL_ALLREDUCE_MAX_SIZE_MB={},
        current_platform=sandbox.settings(
            "current_platform",
            get_device_capability=lambda: capability,
            has_device_capability=lambda wanted: capability.to_int() >= wanted,
        ),
    )


class _TensorsOnCpu(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        return func(*args, **({**kwargs, "device": "cpu"} if "device" in kwargs else kwargs))
