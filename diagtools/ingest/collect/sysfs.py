"""Where devices sit on the PCI bus, from the kernel's files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

_DEVICES = "sys/bus/pci/devices"
_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD"}
_DEVICE_FILES = {"dev/nvidiactl": "NVIDIA", "dev/kfd": "AMD", "dev/dxg": "WSL"}


def read(root: str, path: str) -> str | None:
    """Return the text of a kernel file, or None if it cannot be read."""
    try:
        return Path(root, path).read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return None


def entries(root: str, path: str) -> list[str]:
    """Return the sorted names in a folder, or none if it cannot be read."""
    try:
        return sorted(entry.name for entry in Path(root, path).iterdir())
    except OSError:
        return []


def bus_address(printed: str | None) -> str | None:
    """Return a PCI address as sysfs writes it. NVML gives the domain eight digits, and CUDA writes capitals."""
    found = re.fullmatch(r"0*([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)", (printed or "").lower())
    return found[1] if found else None


class PciDevice(NamedTuple):
    """Where a device sits: its path on the PCI bus, its NUMA node and the CPUs near it."""

    route: tuple[str, ...]  # the host bridge, each bridge below it, then the device
    numa: str | None
    cpus: str | None

    def link_to(self, other: PciDevice) -> str:
        """Return the cell that `nvidia-smi topo -m` gives the path between the two."""
        shared = sum(self.route[:depth] == other.route[:depth] for depth in range(1, len(self.route) + 1))
        if shared == 0:
            return "NODE" if self.numa is not None and self.numa == other.numa else "SYS"
        if shared == 1:
            return "PHB"
        # One switch shows as two bridges: its upstream port, which is shared, and a downstream port each.
        return "PIX" if max(len(self.route), len(other.route)) - shared <= 2 else "PXB"


def pci_device(root: str, address: str | None) -> PciDevice | None:
    """Return where the device with this address sits, if sysfs says."""
    return _device(root, f"{_DEVICES}/{address}") if address else None


def rdma_nics(root: str) -> dict[str, PciDevice]:
    """Return the RDMA NICs by name, in the order of their PCI addresses, as `nvidia-smi` numbers them."""
    folder = "sys/class/infiniband"
    found = [(name, device) for name in entries(root, folder) if (device := _device(root, f"{folder}/{name}/device"))]
    return dict(sorted(found, key=lambda nic: nic[1].route[-1]))


def _device(root: str, path: str) -> PciDevice | None:
    parts = Path(root, path).resolve().parts
    bridge = next((i for i, part in enumerate(parts) if re.fullmatch(r"pci[0-9a-f]+:[0-9a-f]{2}", part)), None)
    if bridge is None:
        return None
    numa = read(root, f"{path}/numa_node")
    return PciDevice(parts[bridge:], numa if numa != "-1" else None, read(root, f"{path}/local_cpulist"))


def gpu_vendors(root: str) -> set[str]:
    """Return the vendors whose GPUs the machine shows a sign of, with or without a driver."""
    vendors = {vendor for path, vendor in _DEVICE_FILES.items() if Path(root, path).exists()}
    for address in entries(root, _DEVICES):
        vendor = _VENDORS.get(read(root, f"{_DEVICES}/{address}/vendor") or "")
        # A display controller, or a processing accelerator.
        if vendor and (read(root, f"{_DEVICES}/{address}/class") or "").startswith(("0x03", "0x12")):
            vendors.add(vendor)
    return vendors
