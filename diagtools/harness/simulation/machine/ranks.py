"""Which ranks run. Those that hold slices of the same layers and get the same requests are copies of one another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from diagtools.harness.simulation import ledger
from diagtools.harness.simulation.import_hooks import after_import
from diagtools.harness.simulation.patching import answer

MOST_RUNNING = 32


@dataclass
class _Layout:
    width: int = 1  # of a block of neighbouring ranks that are alike
    running: tuple[int, ...] = (0,)  # the places in each block


_LAYOUT = _Layout()


def lay_out(total: int, width: int, also_running: list[int]) -> None:
    """Run the first rank of each block, and those in `also_running`, where -1 is the last."""
    _LAYOUT.width = width
    _LAYOUT.running = tuple(sorted({0, *(place % width for place in also_running)}))
    running = total // width * len(_LAYOUT.running)
    if running > MOST_RUNNING:
        ledger.finish(stopped=f"the launch has {running} ranks that differ, and at most {MOST_RUNNING} are run")
    ledger.tell(originals=[original_of(rank) for rank in range(total)])
    if running < total:
        places = ", ".join(map(str, _LAYOUT.running))
        ledger.stand_in(f"of every {width} tensor-parallel ranks only number {places} runs, and the others copy it")


def original_of(rank: int) -> int:
    """Return the running rank that stands for this one."""
    place = rank % _LAYOUT.width
    return rank - place + max(running for running in _LAYOUT.running if running <= place)


def runs(rank: int) -> bool:
    """Say whether a rank runs, and is no copy."""
    return original_of(rank) == rank


def copies_of(rank: int) -> list[int]:
    """Return the ranks that copy this one."""
    return [other for other in range(rank + 1, rank + _LAYOUT.width) if original_of(other) == rank]


def keep_groups_off_shared_memory(engine: str) -> None:
    """Both engines find their neighbours, and broadcast to them, through memory that a copy would never read."""

    @after_import(f"{engine}.distributed.parallel_state")
    def one_node(module: Any) -> None:
        module.in_the_same_node_as = lambda group, *args, **kwargs: [True] * group.size()
        answer(module, _node_count=1)

    @after_import(f"{engine}.distributed.device_communicators.shm_broadcast")
    def no_queue(module: Any) -> None:
        answer(module.MessageQueue, create_from_process_group=None)
