"""The matrix of `nvidia-smi topo -m`, from NVML and sysfs."""

from __future__ import annotations

from collections.abc import Callable

from diagtools.facts.topology import Topology
from diagtools.ingest.collect.answers import HERE, Answers
from diagtools.ingest.collect.gpus import addresses
from diagtools.ingest.collect.sysfs import PciDevice, bus_address, pci_device, rdma_nics
from diagtools.util.text import ranges

_ANCESTORS = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}
_P2P = {0: "OK", 1: "CNS", 2: "GNS", 3: "TNS", 4: "NS", 5: "NS", 6: "U"}
_P2P_OK = 0


def read_topology(nvml: Answers, root: str) -> Topology | None:
    """Return how the GPUs and NICs are connected, or None if NVML lists no GPU."""
    known = addresses(nvml)
    if not known:
        return None
    gpus, nics = range(len(known)), rdma_nics(root)
    devices = [pci_device(root, address) for address in known]

    def links_of(gpu: int, to: int | None) -> int:
        """To that GPU, or to a switch."""
        up = [link for link in nvml.get(f"{gpu}.links") or () if link["up"]]
        return sum(link["switch"] if to is None else bus_address(link["bus_id"]) == (known[to] or "") for link in up)

    def link(a: int, b: int) -> str:
        if not (nvml.get(f"{a}.finished") and nvml.get(f"{b}.finished") and known[a] and known[b]):
            return "?"
        if count := max(links_of(a, b), links_of(b, a)) + min(links_of(a, None), links_of(b, None)):
            return f"NV{count}"
        if nvml.get(f"{a}.{b}.p2p_nvlink") == _P2P_OK and not (_links_are_plain(nvml, a) and _links_are_plain(nvml, b)):
            return "?"  # NVLink joins them, but the driver hides the links
        return _ANCESTORS.get(nvml.get(f"{a}.{b}.ancestor")) or _pci_link(devices[a], devices[b])

    def square(cell: Callable[[int, int], str], size: int) -> tuple[tuple[str, ...], ...]:
        return tuple(tuple("X" if a == b else cell(max(a, b), min(a, b)) for b in range(size)) for a in range(size))

    def affinity(gpu: int, key: str) -> str | None:
        return ranges(nvml.get(f"{gpu}.{key}") or ()) or getattr(devices[gpu], key, None)

    cards = list(nics.values())
    return Topology(
        links=square(link, len(known)),
        numa=tuple(affinity(gpu, "numa") for gpu in gpus),
        nics=tuple(nics),
        nic_links=tuple(tuple(_pci_link(device, nic) for nic in cards) for device in devices) if nics else (),
        place=HERE,
        cpus=tuple(affinity(gpu, "cpus") for gpu in gpus),
        between_nics=square(lambda a, b: cards[a].link_to(cards[b]), len(cards)),
        p2p=square(lambda a, b: _P2P.get(nvml.get(f"{a}.{b}.p2p"), "U"), len(known)) if len(known) > 1 else (),
    )


def _links_are_plain(nvml: Answers, gpu: int) -> bool:
    """Whether the driver lists the GPU's links, and names the far end of each."""
    links = nvml.get(f"{gpu}.links")
    return links is not None and all(link["switch"] or link["bus_id"] for link in links if link["up"])


def _pci_link(a: PciDevice | None, b: PciDevice | None) -> str:
    return a.link_to(b) if a and b else "?"
