"""Fragment torch's real allocator, under a cap that spares the rest of the card."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from diagtools.harness.gpu.limits import cap_memory
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank

CAP_GIB, LARGE, SMALL = 3, 2 << 30, 64 << 20


def run(sandbox: Sandbox, rank: Rank, *, expandable: bool) -> Observation:
    # What PYTORCH_CUDA_ALLOC_CONF does, for a process that has started CUDA already.
    configure = getattr(torch._C, "_accelerator_setAllocatorSettings", None)
    (configure or torch.cuda.memory._set_allocator_settings)(f"expandable_segments:{expandable}")
    cap_memory(sandbox, CAP_GIB)
    sandbox.stand_in("the engine's tensors: 2 GiB that is freed, 64 MiB that stays, then 2 GiB again")
    _allocate(LARGE)
    kept = [_allocate(SMALL)]  # cut from the freed block, which can then not go back to the driver
    try:
        kept.append(_allocate(LARGE))
    except torch.cuda.OutOfMemoryError as error:
        held = _held()
        idle = held["reserved_mib"] - held["allocated_mib"]
        summary = f"torch refused 2 GiB with {held['allocated_mib']:,} MiB in use and {idle:,} MiB held unused"
        return Observation(summary, "reported-error", held, error)
    held = _held()
    return Observation(f"torch gave the 2 GiB, and holds {held['reserved_mib']:,} MiB in all", None, held)


def _allocate(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def _held() -> dict[str, int]:
    return {"allocated_mib": torch.cuda.memory_allocated() >> 20, "reserved_mib": torch.cuda.memory_reserved() >> 20}
