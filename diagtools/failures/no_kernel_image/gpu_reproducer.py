"""Launch a kernel that FlashInfer has built for the architectures that it was told, or else found."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from diagtools.harness.gpu.packbits import STAND_IN, build_and_launch
from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank


def run(sandbox: Sandbox, rank: Rank) -> Observation:
    sandbox.stand_in(STAND_IN)
    gpu = "compute capability {}.{}".format(*torch.cuda.get_device_capability())
    try:
        build_and_launch()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        return Observation(f"the kernel was built, but has no code for {gpu}", "reported-error", {}, error)
    return Observation(f"the kernel ran on {gpu}, and gave the right bits")
