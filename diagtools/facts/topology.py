"""How the GPUs of one machine are connected."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

from diagtools.facts.fact import Place

LINKS_PER_GPU = 18  # Hopper and Blackwell; earlier GPUs have fewer


@dataclass(frozen=True)
class Topology:
    """`links[a][b]` is the cell of `nvidia-smi topo -m`: X, NV18, PIX, SYS, or ? where the paste lacks it."""

    links: tuple[tuple[str, ...], ...]
    numa: tuple[str | None, ...]
    nics: tuple[str, ...] = ()
    nic_links: tuple[tuple[str, ...], ...] = ()  # a row for each GPU
    place: Place | None = None

    def __post_init__(self) -> None:
        nics_fit = [len(row) for row in self.nic_links] == ([len(self.nics)] * self.gpus if self.nics else [])
        if not self.links or not nics_fit or any(len(row) != self.gpus for row in (*self.links, self.numa)):
            raise ValueError("the topology matrix is not square")

    @property
    def gpus(self) -> int:
        return len(self.links)

    @property
    def complete(self) -> bool:
        return not any("?" in row for row in self.links)

    def nvlinks(self, a: int, b: int) -> int:
        cell = self.links[a][b]
        return int(cell[2:]) if cell.startswith("NV") and cell[2:].isdecimal() else 0

    def mesh_width(self, island: list[int]) -> int | None:
        """The NVLinks between each pair of these GPUs, if every pair has the same number."""
        widths = {self.nvlinks(a, b) for a, b in combinations(island, 2)}
        return widths.pop() or None if len(widths) == 1 else None

    def is_switched(self, island: list[int]) -> bool:
        """Direct cables to every peer would need more links than a GPU has."""
        return (self.mesh_width(island) or 0) * (len(island) - 1) > LINKS_PER_GPU

    @property
    def nvlink_islands(self) -> list[list[int]] | None:
        """The connected components over NVLink, or None if the missing cells could join two."""
        islands: list[set[int]] = []
        for gpu in range(self.gpus):
            joined = [island for island in islands if any(self.nvlinks(gpu, other) for other in island)]
            islands = [island for island in islands if island not in joined] + [{gpu}.union(*joined)]
        for island in islands:
            if any(self.links[a][b] == "?" for a in island for b in range(self.gpus) if b not in island):
                return None
        return sorted(sorted(island) for island in islands)
