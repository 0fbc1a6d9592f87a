"""Start CUDA with the real torch, then have a child process use it."""

from __future__ import annotations

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import TYPE_CHECKING

import torch

from diagtools.rules import Observation, Sandbox

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank


def run(sandbox: Sandbox, rank: Rank, *, start_method: str) -> Observation:
    sandbox.stand_in("the engine: we make one CUDA tensor, then start one worker that asks for its device")
    torch.ones(1, device="cuda")
    with ProcessPoolExecutor(1, multiprocessing.get_context(start_method)) as worker:
        try:
            device = worker.submit(torch.cuda.current_device).result()
        except RuntimeError as error:
            if "Cannot re-initialize CUDA" not in str(error):
                raise
            return Observation("torch refused to start CUDA in the worker", "reported-error", {}, error)
    return Observation(f"the worker started CUDA, on device {device}")
