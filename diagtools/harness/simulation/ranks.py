"""Each pipeline stage holds other layers, so each is started in a process of its own."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable

from diagtools.harness.simulation import endings, ledger

_MOST_AT_ONCE = 4


def on_each_stage(stages: int, ranks_per_stage: int, start: Callable[[int], None]) -> None:
    """Call `start` with the number of each pipeline stage, in a fork that reports its own end."""
    ledger.tell(stages=stages, ranks_per_stage=ranks_per_stage)
    if ranks_per_stage > 1:
        ledger.stand_in("all but the first rank of each pipeline stage, whose figures are copied")
    gc.freeze()  # the engines collect garbage often, and need not look at what was imported
    gc.unfreeze = lambda: None  # SGLang calls it after capturing graphs
    running = 0
    for stage in range(stages):
        if running == min(_MOST_AT_ONCE, os.cpu_count() or 1):
            os.wait()
            running -= 1
        if os.fork() == 0:
            ledger.STATE.rank, ledger.STATE.stage = stage, None
            with endings.reporting_the_end():
                ledger.enter("model")
                start(stage)
        running += 1
    for _ in range(running):
        os.wait()
