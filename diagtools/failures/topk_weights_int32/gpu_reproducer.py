"""Send float32 routing weights through FlashInfer's real all-to-all preparation, on one rank."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

import torch

from diagtools.failures.topk_weights_int32.reproducer import EXPERTS, TOP_K, judge
from diagtools.rules import NotApplicableError, Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank


def run(sandbox: Sandbox, rank: Rank) -> Observation:
    try:
        alltoall = importlib.import_module("flashinfer.comm.trtllm_alltoall")
    except ModuleNotFoundError as error:
        if error.name != "flashinfer.comm.trtllm_alltoall":
            raise
        raise NotApplicableError("this build has moved the two-sided all-to-all; run it without --gpu") from error
    sandbox.stand_in("the other ranks: there is one, with a zeroed tensor for the workspace that they would share")
    sent = torch.tensor([[0.75, 0.25], [0.625, 0.375]], device="cuda")
    ids = torch.tensor([[0, 5], [2, 7]], dtype=torch.int32, device="cuda")
    words = alltoall.get_moe_prepare_workspace_size_per_rank(1) // 8
    workspace = torch.zeros(1, words, dtype=torch.int64, device="cuda").view(torch.uint64)
    prepare = alltoall.MnnvlMoe.mnnvl_moe_alltoallv_prepare_without_allgather
    returned = prepare(ids, sent, None, workspace, len(sent), 0, 1, EXPERTS, EXPERTS, TOP_K)[2]
    return judge(sent.cpu(), returned.cpu())
