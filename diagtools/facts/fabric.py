"""What kind of NVLink fabric a machine has, and which GPUs have dropped off it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from diagtools.facts.system import Environment, Gpu
from diagtools.facts.topology import LINKS_PER_GPU, Topology
from diagtools.util.memo import once_each

# "nvlink" means that we cannot tell a switch from a bridge, because the matrix looks the same for both.
Kind = Literal[
    "single-gpu", "pcie", "nvswitch", "bridged-islands", "direct-mesh", "cube-mesh", "partial-mesh", "nvlink"
]
PCIE_CARD = re.compile(r"\b(NVL|PCIe|RTX|GeForce|GB10|A40|A30)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Fabric:
    """The kind of NVLink fabric that a machine has, and the GPUs that have lost links to it."""

    kind: Kind | None  # None when cells of the matrix are missing
    measured: bool = False  # the driver named each link's far end
    switch_links: tuple[int, ...] = ()  # for each GPU, if there is a switch
    dropped: tuple[int, ...] = ()  # GPUs that have none of the links that the rest have to the switch
    degraded: tuple[int, ...] = ()  # GPUs that have fewer


@once_each
def fabric_of(environment: Environment) -> Fabric:
    """Work out a machine's NVLink fabric from its topology matrix and the driver's link counts."""
    topology = environment.topology
    gpus = environment.system.gpus or ()
    if topology is None:
        return Fabric(None)
    counted = {gpu.index: gpu.fact("nvlinks_to_switch").number for gpu in gpus}
    measured = any(count is not None for count in counted.values())
    links = [counted.get(gpu) or 0 for gpu in range(topology.gpus)] if measured else _inferred_switch_links(topology)
    if any(links):
        # A GPU that is lost, hidden or cut from the paste has no count, and is not known to have dropped.
        known = [gpu for gpu in range(topology.gpus) if counted.get(gpu) is not None or _row_is_known(topology, gpu)]
        peers = [gpu for gpu in known if _same_model(gpus, gpu, links.index(max(links)))]
        dropped = tuple(gpu for gpu in peers if not links[gpu])
        degraded = tuple(gpu for gpu in peers if 0 < links[gpu] < max(links))
        return Fabric("nvswitch", measured, tuple(links), dropped, degraded)
    return Fabric(_unswitched_kind(topology, measured or any(PCIE_CARD.search(gpu.name) for gpu in gpus)), measured)


def _row_is_known(topology: Topology, gpu: int) -> bool:
    return any(cell not in ("?", "X") for cell in topology.links[gpu])


def _same_model(gpus: tuple[Gpu, ...], a: int, b: int) -> bool:
    """A display card beside a board of eight was never on its fabric."""
    return len({gpu.name for gpu in gpus if gpu.index in (a, b)}) < 2


def _inferred_switch_links(topology: Topology) -> list[int]:
    """Direct cables to every peer would need more links than a GPU has."""
    rows = [[topology.nvlinks(a, b) for b in range(topology.gpus)] for a in range(topology.gpus)]
    return [max(row) for row in rows] if any(sum(row) > LINKS_PER_GPU for row in rows) else []


def _unswitched_kind(topology: Topology, surely_direct: bool) -> Kind | None:
    islands = topology.nvlink_islands
    if topology.gpus == 1:
        return "single-gpu"
    if islands is None:
        return None
    linked = [island for island in islands if len(island) > 1]
    if not linked:
        return "pcie"
    pairs = [pair for island in linked for pair in combinations(island, 2)]
    if any(topology.links[a][b] == "?" for a, b in pairs):
        return None
    if not all(topology.nvlinks(a, b) for a, b in pairs):
        neighbours = [sum(bool(topology.nvlinks(a, b)) for b in linked[0]) for a in linked[0]]
        return "cube-mesh" if neighbours == [4] * 8 else "partial-mesh"
    if len(islands) > 1:
        return "bridged-islands"
    # Three GPUs of a switched V100 board, at six links each, also fit within one GPU's links.
    uniform = topology.mesh_width(linked[0]) is not None
    return "direct-mesh" if surely_direct or topology.gpus > 3 or not uniform else "nvlink"
