"""What keeps a scenario from harming others on the machine."""

from __future__ import annotations

import torch

from diagtools.harness.sandbox import Sandbox
from diagtools.upstream.build import UnavailableError


def cap_memory(sandbox: Sandbox, gib: int) -> None:
    """Limit torch's allocator in this process, as a stand-in for a full card."""
    sandbox.stand_in(f"a full card: torch's allocator is capped at {gib} GiB, in this process only")
    torch.cuda.set_per_process_memory_fraction((gib << 30) / torch.cuda.mem_get_info()[1])


def require_leave_to_fault(allowed: bool) -> None:
    """Raise UnavailableError unless the user allowed a GPU fault."""
    if not allowed:
        raise UnavailableError("it faults the GPU, which logs an Xid, so it runs only with `--allow-gpu-fault`")
