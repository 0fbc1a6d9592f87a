"""All-reduce, residual and RMSNorm: fused by FlashInfer, or as separate steps. Each rank runs this."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

from diagtools.harness.timings import clock

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

HIDDEN, EPSILON, TOLERANCE, CALLS = 4096, 1e-6, 2e-2, 10

Operation = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def measure(rank: Rank, variant: str, sizes: list[int], device: str) -> dict[str, Any]:
    """Time one variant at each number of tokens, and return the rows."""
    rank.join("gloo" if device == "cpu" else "cpu:gloo,cuda:nccl")
    operation = _unfused if variant == "unfused" else _fused(rank, variant, max(sizes))
    rows = []
    for tokens in sizes:
        rank.tell(f"timing {tokens} tokens")
        row = {"reason": operation} if isinstance(operation, str) else _row(rank, operation, tokens, device)
        rows.append({"variant": variant, "case": {"kib": tokens * HIDDEN * 2 // 1024}, **row})
    return {"rows": rows}


def _row(rank: Rank, operation: Operation, tokens: int, device: str) -> dict[str, Any]:
    # Every rank draws every rank's input, so each can work out the sum without the operation under test.
    draw = torch.Generator().manual_seed(tokens)
    *inputs, residual = torch.randn(rank.count + 1, tokens, HIDDEN, generator=draw).bfloat16()
    weight = torch.rand(HIDDEN, generator=draw).bfloat16()
    total = torch.stack([*inputs, residual]).float().sum(0)
    expected = total * torch.rsqrt(total.square().mean(-1, keepdim=True) + EPSILON) * weight.float()
    arguments = [tensor.to(device) for tensor in (inputs[rank.index], residual, weight)]

    def call() -> torch.Tensor:
        return operation(*arguments)

    error = ((call().cpu().float() - expected).norm() / expected.norm()).nan_to_num(1.0)
    error = _worst(error[None])[0]
    if error > TOLERANCE:
        return {"reason": "its output is wrong", "wrong": True}
    if device == "cpu":
        samples = clock.on_cpu(call, before=dist.barrier)
    else:
        samples = clock.on_gpu(clock.as_graph(call, CALLS), CALLS)
    return {**clock.spread(_worst(torch.tensor(samples))), "error": round(error, 5)}


def _worst(values: torch.Tensor) -> Any:
    """A step is over when its slowest rank is."""
    dist.all_reduce(values, dist.ReduceOp.MAX)
    return values.tolist()


def _unfused(own: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    total = own.clone()
    dist.all_reduce(total)
    return torch.nn.functional.rms_norm(total + residual, (HIDDEN,), weight, EPSILON)


def _fused(rank: Rank, backend: str, most_tokens: int) -> Operation | str:
    """The operation, or why these GPUs cannot run it."""
    comm = importlib.import_module("flashinfer.comm")
    workspace = comm.create_allreduce_fusion_workspace(
        backend=backend,
        world_size=rank.count,
        rank=rank.index,
        max_token_num=most_tokens,
        hidden_dim=HIDDEN,
        dtype=torch.bfloat16,
        comm_backend=importlib.import_module("flashinfer.comm.mnnvl").TorchDistBackend(),
    )
    if _worst(torch.tensor([float(backend == "mnnvl" and not workspace.mc_ptr)]))[0]:
        return "these GPUs have no multicast, so the kernel would fault"

    def fused(own: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        normed = torch.empty_like(own)
        comm.allreduce_fusion(
            own,
            workspace,
            comm.AllReduceFusionPattern.kARResidualRMSNorm,
            launch_with_pdl=True,
            residual_in=residual,
            residual_out=torch.empty_like(own),
            norm_out=normed,
            rms_gamma=weight,
            rms_eps=EPSILON,
            fp32_acc=True,
        )
        return normed

    return fused
