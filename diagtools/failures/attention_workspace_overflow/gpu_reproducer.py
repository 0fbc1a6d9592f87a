"""Plan FlashInfer's real decode, which splits these sequences and needs scratch memory for the parts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from diagtools.harness.gpu.decode import STAND_IN, DecodeBatch
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank


def run(sandbox: Sandbox, rank: Rank, *, workspace_kib: int) -> Observation:
    sandbox.stand_in(STAND_IN)
    sandbox.stand_in("a large batch: ours is small, and the workspace is made smaller still")
    batch = DecodeBatch()
    try:
        output = batch.decode(workspace_bytes=workspace_kib << 10)
    except RuntimeError as error:
        if "AlignedAllocator" not in str(error):
            raise
        return Observation(f"FlashInfer's plan did not fit in {workspace_kib:,} KiB", "reported-error", {}, error)
    return Observation(f"the plan fitted and the decode ran; {batch.agreement(output)}")
