"""Run FlashInfer's real decode with seven query heads for each KV head."""

from __future__ import annotations

from typing import TYPE_CHECKING

from diagtools.harness.gpu.decode import STAND_IN, DecodeBatch
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank


def run(sandbox: Sandbox, rank: Rank, *, use_tensor_cores: bool) -> Observation:
    sandbox.stand_in(STAND_IN)
    batch = DecodeBatch(group_size=7)
    try:
        output = batch.decode(use_tensor_cores=use_tensor_cores)
    except RuntimeError as error:
        if "Unsupported group_size" not in str(error):
            raise
        return Observation("FlashInfer has no such kernel for 28 query and 4 KV heads", "reported-error", {}, error)
    return Observation(f"the decode of 28 query and 4 KV heads ran; {batch.agreement(output)}")
