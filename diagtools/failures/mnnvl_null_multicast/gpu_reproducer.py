"""Ask vLLM for its all-reduce workspace from the real FlashInfer, on this machine's GPUs."""

from __future__ import annotations

import importlib
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch

from diagtools.failures.mnnvl_null_multicast.reproducer import MODULE, require_workspace_getter
from diagtools.rules import NotAffectedError, Observation, Sandbox, call_with_known

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

TOKENS, HIDDEN = 16, 4096


def run(sandbox: Sandbox, rank: Rank, *, allow_fault: bool, driver_has_multicast: bool | None) -> Observation:
    require_workspace_getter(sandbox)
    apart = 1 < rank.count <= torch.cuda.device_count()
    # One GPU alone gets no multicast pointer on any machine, so there only the driver can tell.
    if driver_has_multicast and not apart:
        raise NotAffectedError("the CUDA driver says that this GPU has multicast")
    rank.join("gloo")
    comm = importlib.import_module("flashinfer.comm")
    attempts = _watch_workspaces(sandbox, comm, build_trtllm=apart)
    workspace = _ask_vllm(sandbox, rank, apart)
    # vLLM turns any exception into a fallback, so a fault of ours would pass for the fix.
    for error in (attempt["error"] for attempt in attempts if "error" in attempt):
        if "multicast" not in str(error).lower():
            raise error
    if any(attempt.get("mc_ptr") for attempt in attempts):
        raise NotAffectedError("these GPUs have multicast: FlashInfer's workspace got a real pointer")
    backend = "off" if workspace is None else workspace.backend
    destroyed = any(getattr(attempt.get("workspace"), "_destroyed", False) for attempt in attempts)
    observed = {"backend": backend, "mc_ptr": getattr(workspace, "mc_ptr", None), "destroyed": destroyed}
    observed |= {"ranks": rank.count, "fault": None}
    if backend == "mnnvl":
        return _null_pointer_kept(comm, workspace, observed, allow_fault)
    choice = "chose TRTLLM" if backend == "trtllm" else "turned fusion off"
    summary = f"vLLM {choice}"
    if destroyed:
        summary = f"vLLM destroyed the real workspace, whose `mc_ptr` was 0, and {choice}"
    if backend == "trtllm" and not apart:
        summary += ". With one GPU the path ends at that choice: TRTLLM's workspace cannot be created on one"
    elif backend == "trtllm" and not torch.all(_all_reduce(comm, workspace) == rank.count):
        raise AssertionError("TRTLLM's all-reduce gave a wrong sum")
    return Observation(summary, None, observed)


def _null_pointer_kept(comm: Any, workspace: Any, observed: dict[str, Any], allow_fault: bool) -> Observation:
    summary = "vLLM accepted FlashInfer's real MNNVL workspace with `mc_ptr == 0`"
    if not allow_fault:
        return Observation(f"{summary}; the crash itself was not run (`--allow-gpu-fault`)", "precondition", observed)
    try:
        _all_reduce(comm, workspace)
    except RuntimeError as error:
        if "illegal memory access" not in str(error):
            raise
        return Observation(f"{summary}, and the kernel faulted", "reported-error", {**observed, "fault": True}, error)
    return Observation(f"{summary}, but the kernel did not fault", "precondition", {**observed, "fault": False})


def _all_reduce(comm: Any, workspace: Any) -> Any:
    ones = torch.ones(TOKENS, HIDDEN, dtype=torch.bfloat16, device="cuda")
    total = comm.allreduce_fusion(
        ones, workspace, comm.AllReduceFusionPattern.kAllReduce, output=torch.empty_like(ones)
    )
    torch.cuda.synchronize()
    return total


def _watch_workspaces(sandbox: Sandbox, comm: Any, *, build_trtllm: bool) -> list[dict[str, Any]]:
    create = comm.create_allreduce_fusion_workspace
    attempts: list[dict[str, Any]] = []

    def watched(**request: Any) -> Any:
        if request["backend"] == "trtllm" and not build_trtllm:
            sandbox.stand_in("FlashInfer's TRTLLM workspace, which needs a GPU for each rank")
            return SimpleNamespace(backend="trtllm")
        try:
            workspace = call_with_known(create, **request)
        except Exception as error:
            attempts.append({"error": error})
            raise
        attempts.append({"workspace": workspace, "mc_ptr": getattr(workspace, "mc_ptr", None)})
        return workspace

    comm.create_allreduce_fusion_workspace = watched
    return attempts


def _ask_vllm(sandbox: Sandbox, rank: Rank, apart: bool) -> Any:
    major, minor = torch.cuda.get_device_capability()
    ranks = f"{rank.count} ranks on {'a GPU each' if apart else 'one GPU'}" if rank.count > 1 else "one rank"
    sandbox.stand_in(
        f"the engine around vLLM's workspace code: one node, and {ranks}, in a gloo group",
        get_node_count=lambda: 1,
        _node_count=lambda group: 1,
        get_current_vllm_config_or_none=lambda: None,
        FI_MNNVL_ALLREDUCE_MAX_SIZE_MB={},
        current_platform=sandbox.settings(
            "current_platform",
            get_device_capability=lambda: SimpleNamespace(to_int=lambda: 10 * major + minor),
            has_device_capability=lambda wanted: 10 * major + minor >= wanted,
        ),
    )
    sandbox.allow("vllm.envs")
    module = sandbox.load(MODULE)
    request = {"world_size": rank.count, "rank": rank.index, "max_token_num": TOKENS, "hidden_dim": HIDDEN}
    request |= {"dtype": torch.bfloat16, "group": torch.distributed.group.WORLD}  # type: ignore[dict-item]
    if hasattr(module, "initialize_fi_ar_workspace"):
        module.initialize_fi_ar_workspace(**request)
    return call_with_known(module.get_fi_ar_workspace, **request)
