"""Dispatch one batch through vLLM's FlashInfer all-to-all manager."""

from __future__ import annotations

import inspect
from types import SimpleNamespace
from typing import Any

import torch

from diagtools.rules import NotApplicableError, Observation, Sandbox, call_with_known

RANKS, TOKENS, HIDDEN, EXPERTS, TOP_K = 2, 2, 16, 8, 2
COMMUNICATORS = "vllm.distributed.device_communicators"


def run(sandbox: Sandbox) -> Observation:
    home = sandbox.find("def flashinfer_alltoall_dispatch(", "vllm/model_executor/layers/fused_moe/")
    if home is None:
        raise NotApplicableError("this build has no FlashInfer all-to-all dispatch")
    group = _stand_in_for_ranks(sandbox)
    _stand_in_for_kernels(sandbox)
    sandbox.allow(f"{COMMUNICATORS}.base_device_communicator")
    managers = vars(sandbox.load(f"{COMMUNICATORS}.all2all"))
    manager = (managers.get("FlashInferAllToAllManager") or managers["FlashInferNVLinkTwoSidedManager"])(group)
    dispatch = sandbox.load(home).flashinfer_alltoall_dispatch

    weights = torch.tensor([[0.75, 0.25], [0.5, 0.5]])
    communication = None
    if "communication" in inspect.signature(dispatch).parameters:
        communication = manager.get_communication(TOKENS, TOP_K, EXPERTS, HIDDEN)
    try:
        returned = call_with_known(
            dispatch,
            all2all_manager=manager,
            communication=communication,
            global_num_tokens_cpu=[TOKENS] * RANKS,
            x=torch.ones(TOKENS, HIDDEN),
            gs=torch.ones(1),
            topk_ids=torch.tensor([[0, 5], [2, 7]], dtype=torch.int32),
            topk_weights=weights,
            top_k=TOP_K,
            num_experts=EXPERTS,
            quant_config=sandbox.settings("quant_config", quant_dtype="nvfp4"),
        )
    except AttributeError as error:
        # A stand-in can raise an AttributeError too; only the released manager's counts.
        if error.obj is not manager or error.name != "prepare_workspace":
            raise
        summary = "the dispatch asked the manager for an attribute that it does not have"
        return Observation(summary, "reported-error", _workspace_names(dispatch, manager), error)
    if not any(torch.is_tensor(value) and torch.equal(value, weights) for value in returned):
        raise AssertionError("the dispatch returned, but without the routing weights")
    return Observation("the dispatch ran and returned the routing weights", None, _workspace_names(dispatch, manager))


def _workspace_names(dispatch: Any, manager: object) -> dict[str, Any]:
    """The attribute that the dispatch's code reads, and the one that the manager stored."""
    return {
        side: next((name for name in names if name.startswith("prepare_workspace")), None)
        for side, names in (("dispatch_reads", dispatch.__code__.co_names), ("manager_has", vars(manager)))
    }


def _stand_in_for_ranks(sandbox: Sandbox) -> object:
    group = SimpleNamespace(rank=lambda: 0, size=lambda: RANKS)
    coordinator = SimpleNamespace(rank_in_group=0, world_size=RANKS, cpu_group=group)
    vars(torch.distributed).update(get_rank=lambda group: 0, get_world_size=lambda group: RANKS)
    vars(torch.accelerator).update(current_device_index=lambda: 0)
    sandbox.stand_in(
        f"the process groups and device index: rank 0 of {RANKS} on one node",
        get_dp_group=lambda: coordinator,
        get_tp_group=lambda: coordinator,
        get_ep_group=lambda: coordinator,
        in_the_same_node_as=lambda group, source_rank: [True] * RANKS,
    )
    return group


def _stand_in_for_kernels(sandbox: Sandbox) -> None:
    class TwoSided:
        def dispatch(self, x: Any, ids: Any, weights: Any, hidden_states_scale: Any, **limits: int) -> Any:
            return SimpleNamespace(
                hidden_states=x, topk_ids=ids, topk_weights=weights, hidden_states_scale=hidden_states_scale
            )

    sandbox.stand_in(
        "FlashInfer's all-to-all kernels and workspaces, which hand their input back",
        has_flashinfer_all2all=lambda: True,
        has_flashinfer_nvlink_two_sided=lambda: True,
        MnnvlMoe=SimpleNamespace(
            get_moe_workspaces=lambda *mapping: torch.zeros(1),
            get_moe_prepare_workspace=lambda *mapping: torch.zeros(1),
            mnnvl_moe_alltoallv_prepare_without_allgather=lambda ids, weights, *rest: (0, ids, weights, None),
            mnnvl_moe_alltoallv=lambda x, *rest: x,
        ),
        NVLinkTwoSidedAlltoAll=TwoSided,
        create_communication=lambda *args, **options: TwoSided(),
    )
    sandbox.stand_in(
        "the FP4 quantiser, which leaves values as they are",
        moe_kernel_quantize_input=lambda x, *args, **options: (x, torch.ones(TOKENS, 1)),
        nvfp4_block_scale_interleave=lambda scales: scales,
    )
