"""Run in a child: what vLLM's fusion comes to from start to end, where the table has it step by step."""

import itertools
import sys
from pathlib import Path

from diagtools.upstream.observation import Observation


def run(sandbox, factory):
    """Return vLLM's outcome for each cell. `factory` is what FlashInfer does without multicast."""
    sys.path.append(str(Path(__file__).parents[3]))
    from scripts.probes.allreduce import Cell, Release

    vllm, cells = Release(sandbox), []
    backends, gpus = (None, "mnnvl", "trtllm"), ((8, 0), (9, 0), (10, 3))
    for gpu, tp, several, backend, multicast in itertools.product(
        gpus, (2, 6, 16), (False, True), backends, (True, False)
    ):
        cell = Cell(backend, nodes=several, group_nodes=several, gpu=gpu, tp=tp, size=None)
        cell.factory = None if multicast else factory
        is_fused = vllm.is_fused_by_default(level=2, invariant=False, gpu=gpu, dp=1, pp=1, usable=True)
        outcome = vllm.run(cell).outcome if is_fused else "off"
        cells.append([gpu[0] * 10 + gpu[1], tp, several, backend, multicast, outcome])
    return Observation("ran", observed={"cells": cells})
