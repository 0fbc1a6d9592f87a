"""How the GPUs of one machine are connected."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

from diagtools.facts.fact import Place

LINKS_PER_GPU = 18  # Hopper and Blackwell; earlier GPUs have fewer
SAME_SWITCH = ("PIX", "PXB")  # the cells for a path that crosses PCIe switches only


@dataclass(frozen=True)
class Topology:
    """The links between a machine's GPUs and NICs.

    `links[a][b]` is the cell of `nvidia-smi topo -m`: X, NV18, PIX, SYS, or ? where it is missing from the paste.
    """

    links: tuple[tuple[str, ...], ...]
    numa: tuple[str | None, ...]
    nics: tuple[str, ...] = ()
    nic_links: tuple[tuple[str, ...], ...] = ()  # a row for each GPU
    place: Place | None = None
    cpus: tuple[str | None, ...] = ()  # each GPU's CPU affinity
    between_nics: tuple[tuple[str, ...], ...] = ()
    p2p: tuple[tuple[str, ...], ...] = ()  # the cells of `nvidia-smi topo -p2p r`

    def __post_init__(self) -> None:
        nics_fit = [len(row) for row in self.nic_links] == ([len(self.nics)] * self.gpus if self.nics else [])
        nics_fit &= all(len(row) == len(self.between_nics) == len(self.nics) for row in self.between_nics)
        per_gpu = (*self.links, self.numa, *self.p2p, *filter(None, (self.cpus, self.p2p)))
        if not self.links or not nics_fit or any(len(row) != self.gpus for row in per_gpu):
            raise ValueError("the topology matrix is not square")

    @property
    def gpus(self) -> int:
        """The number of GPUs in the matrix."""
        return len(self.links)

    @property
    def complete(self) -> bool:
        """Whether every cell between two GPUs is known."""
        return not any("?" in row for row in self.links)

    def nvlinks(self, a: int, b: int) -> int:
        """Return the number of NVLinks between two GPUs, or 0 if the matrix shows none."""
        cell = self.links[a][b]
        return int(cell[2:]) if cell.startswith("NV") and cell[2:].isdecimal() else 0

    def mesh_width(self, island: list[int]) -> int | None:
        """Return the number of NVLinks between each pair of these GPUs, or None if it varies or is 0."""
        widths = {self.nvlinks(a, b) for a, b in combinations(island, 2)}
        if len(widths) != 1:
            return None
        return widths.pop() or None

    @property
    def nvlink_islands(self) -> list[list[int]] | None:
        """The connected components over NVLink, or None if the missing cells could join two."""
        islands = self._components(self.nvlinks)
        for island in islands:
            if any(self.links[a][b] == "?" for a in island for b in range(self.gpus) if b not in island):
                return None
        return islands

    @property
    def pcie_switches(self) -> list[list[int]]:
        """The groups of GPUs that reach each other without a host bridge. NVLink hides this in the matrix."""
        return [group for group in self._components(lambda a, b: self.links[a][b] in SAME_SWITCH) if len(group) > 1]

    def _components(self, joins: Callable[[int, int], object]) -> list[list[int]]:
        groups: list[set[int]] = []
        for gpu in range(self.gpus):
            joined = [group for group in groups if any(joins(gpu, other) for other in group)]
            groups = [group for group in groups if group not in joined] + [{gpu}.union(*joined)]
        return sorted(sorted(group) for group in groups)
