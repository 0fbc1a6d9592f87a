"""Send float32 routing weights through FlashInfer's all-to-all preparation."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch

from diagtools.rules import NotApplicableError, Observation, Sandbox

EXPERTS, TOP_K = 8, 2


def run(sandbox: Sandbox) -> Observation:
    compiled = SimpleNamespace(moe_prepare=_copy_float_bits)
    sandbox.stand_in(
        "the compiled `moe_prepare` kernel: it copies the weights' bits into the tensor that FlashInfer "
        "allocated, as the CUDA kernel does on one rank",
        gen_comm_alltoall_module=lambda: SimpleNamespace(build_and_load=lambda: compiled),
        gen_nvlink_two_sided_alltoall_module=lambda: SimpleNamespace(build_and_load=lambda: compiled),
    )
    sent = torch.tensor([[0.75, 0.25], [0.625, 0.375]])
    ids = torch.tensor([[0, 5], [2, 7]], dtype=torch.int32)
    returned = _prepare(sandbox, ids, sent, None, torch.zeros(1), len(sent), 0, 1, EXPERTS, EXPERTS, TOP_K)
    return judge(sent, returned)


def judge(sent: torch.Tensor, returned: torch.Tensor) -> Observation:
    """Say whether the routing weights came back in the dtype that was sent."""
    dtype = str(returned.dtype).removeprefix("torch.")
    viewed, converted = returned.view(sent.dtype), returned.to(sent.dtype)
    observed = {
        "dtype": dtype,
        "sent": sent.flatten().tolist(),
        "returned": returned.flatten().tolist(),
        "after_view": viewed.flatten().tolist(),
        "after_to": converted.flatten().tolist(),
        "view_restores": torch.equal(viewed, sent),
        "to_restores": torch.equal(converted, sent),
    }
    summary = f"the weight {sent[0, 0].item()} came back as {dtype} {returned[0, 0].item()}"
    # A kernel that wrote nothing, or elsewhere, would otherwise pass for the failure or its fix.
    if not observed["view_restores"]:
        raise AssertionError(f"the returned bits are not those that were sent: {summary}")
    if returned.dtype == sent.dtype:
        return Observation(summary, None, observed)
    summary += f"; `.view(float32)` gives {viewed[0, 0].item()}, `.to(float32)` gives {converted[0, 0].item()}"
    return Observation(summary, "wrong-value", observed)


def _prepare(sandbox: Sandbox, *arguments: Any) -> Any:
    """The weights that FlashInfer returns, from whichever interface this release has."""
    if home := sandbox.find("def mnnvl_moe_alltoallv_prepare_without_allgather(", "flashinfer/comm/"):
        return sandbox.load(home).MnnvlMoe.mnnvl_moe_alltoallv_prepare_without_allgather(*arguments)[2]
    if home := sandbox.find("def prepare(", "flashinfer/moe_ep/backends/split/comm/nvlink_two_sided/kernels"):
        return sandbox.load(home).prepare(*arguments)[1]
    raise NotApplicableError("this build has no two-sided all-to-all preparation")


def _copy_float_bits(ids: torch.Tensor, weights: torch.Tensor, *arguments: Any) -> None:
    # The two outputs shaped like the input are the expert ids and then the weights.
    ids_out, weights_out = (a for a in arguments if torch.is_tensor(a) and a.shape == weights.shape)
    ids_out.copy_(ids)
    weights_out.view(torch.uint8).copy_(weights.view(torch.uint8))
