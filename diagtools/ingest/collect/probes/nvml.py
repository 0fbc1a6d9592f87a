"""Ask NVML. Each GPU has a thread, so one that hangs costs only its own answers."""

from __future__ import annotations

import ctypes
import threading
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from diagtools.ingest.collect.probes.run_probe import Reply

# From nvml.h. Older bindings lack some of these, and nvidia-ml-py defines P2P_CAPS_INDEX_READ as a tuple.
_P2P_READ, _P2P_NVLINK = 0, 2
_MAX_LINKS, _MASK_WORDS = 36, 64
_REMOTE_IS_SWITCH = 2
_FIELD_SWITCH_LINKS = 147
_COUNTERS = {"replay": 0, "recovery": 1, "CRC flit": 2, "CRC data": 3}
_BLACKWELL_COUNTERS = {"receive": 208, "link integrity": 211, "recovery": 215}  # field ids


class _FabricInfo(ctypes.Structure):
    """nvmlGpuFabricInfo_t. Up to 13.610 the binding gives its UUID 80 bytes, and so reads the rest as zeros."""

    _fields_ = (
        ("clusterUuid", ctypes.c_ubyte * 16),
        ("status", ctypes.c_uint),
        ("cliqueId", ctypes.c_uint),
        ("state", ctypes.c_ubyte),
    )


def probe(reply: Reply) -> None:
    """Send whether NVML starts, and what it says of the driver and of each GPU."""
    warnings.simplefilter("ignore")
    import pynvml as nvml

    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        reply.tell("start", None, str(error))
        reply.tell("no_driver", error.value in (nvml.NVML_ERROR_LIBRARY_NOT_FOUND, nvml.NVML_ERROR_DRIVER_NOT_LOADED))
        return
    reply.tell("start", True)
    reply.ask("driver", lambda: _text(nvml.nvmlSystemGetDriverVersion()))
    reply.ask("cuda_level", lambda: nvml.nvmlSystemGetCudaDriverVersion())
    devices = [_Device(nvml, reply, index) for index in range(reply.ask("count", nvml.nvmlDeviceGetCount) or 0)]
    threads = [threading.Thread(target=device.describe, daemon=True) for device in devices]
    threads += [
        threading.Thread(target=device.relate, args=(other,), daemon=True)
        for device in devices
        for other in devices[: device.index]
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _set_bits(words: Any) -> list[int]:
    return [64 * position + bit for position, word in enumerate(words) if word for bit in range(64) if word >> bit & 1]


class _Device:
    def __init__(self, nvml: Any, reply: Reply, index: int) -> None:
        self.index, self.handle, self.looked_up = index, None, threading.Event()
        self._nvml, self._reply = nvml, reply

    def _get(self, what: str, *arguments: object) -> Any:
        return getattr(self._nvml, "nvmlDeviceGet" + what)(self.handle, *arguments)

    def _try(self, what: str, *arguments: object) -> Any:
        try:
            return self._get(what, *arguments)
        except (self._nvml.NVMLError, AttributeError):
            return None

    def _ask(self, key: str, question: Callable[[], Any]) -> Any:
        return self._reply.ask(f"{self.index}.{key}", question)

    def _look_up(self) -> bool:
        self.handle = self._nvml.nvmlDeviceGetHandleByIndex(self.index)
        return True

    def describe(self) -> None:
        found = self._ask("handle", self._look_up)
        self.looked_up.set()
        if not found:
            return
        get, ask = self._get, self._ask
        ask("name", lambda: _text(get("Name")))
        ask("uuid", lambda: _text(get("UUID")))
        ask("bus_id", lambda: _text(get("PciInfo").busId))
        ask("capability", lambda: list(get("CudaComputeCapability")))
        ask("memory", self._memory)
        if ask("mig", lambda: bool(get("MigMode")[0])):
            ask("mig_uuids", self._mig_uuids)
        ask("ecc_errors", lambda: get("TotalEccErrors", 1, 0))  # uncorrected, since the driver was loaded
        ask("cpus", lambda: _set_bits(get("CpuAffinity", _MASK_WORDS)))
        ask("numa", lambda: _set_bits(get("MemoryAffinity", _MASK_WORDS, 0)))
        ask("memory_numa_node", lambda: get("NumaNodeId"))
        ask("fabric", self._fabric)
        links = ask("links", self._links) or []
        ask("link_errors", lambda: self._errors([link["link"] for link in links if link["up"]]))
        ask("finished", lambda: True)

    def relate(self, other: _Device) -> None:
        self.looked_up.wait()
        other.looked_up.wait()
        if self.handle is not None and other.handle is not None:
            self._ask(f"{other.index}.ancestor", lambda: self._get("TopologyCommonAncestor", other.handle))
            self._ask(f"{other.index}.p2p", lambda: self._get("P2PStatus", other.handle, _P2P_READ))
            self._ask(f"{other.index}.p2p_nvlink", lambda: self._get("P2PStatus", other.handle, _P2P_NVLINK))

    def _memory(self) -> list[int]:
        memory = self._get("MemoryInfo")
        return [memory.total, memory.free]

    def _mig_uuids(self) -> list[str]:
        instances = (self._try("MigDeviceHandleByIndex", slot) for slot in range(self._get("MaxMigDeviceCount")))
        return [_text(self._nvml.nvmlDeviceGetUUID(instance)) for instance in instances if instance is not None]

    def _fabric(self) -> dict[str, Any]:
        info = _FabricInfo()
        self._get("GpuFabricInfo", ctypes.byref(info))
        error = str(self._nvml.NVMLError(info.status)) if info.status else None
        return {"state": info.state, "clique": info.cliqueId, "error": error}

    def _links(self) -> list[dict[str, Any]]:
        states = {link: self._try("NvLinkState", link) for link in range(_MAX_LINKS)}
        if all(state is None for state in states.values()):
            self._get("NvLinkState", 0)  # raises the reason
        links = [{"link": link, "up": bool(state)} for link, state in states.items() if state is not None]
        switch_links = None
        for link in (link for link in links if link["up"]):
            kind, remote = (self._try(what, link["link"]) for what in ("NvLinkRemoteDeviceType", "NvLinkRemotePciInfo"))
            if kind not in (0, 1, _REMOTE_IS_SWITCH):  # a virtual machine may hide the far end
                switch_links = switch_links or self._fields([_FIELD_SWITCH_LINKS])[0]
            link.update(
                switch=kind == _REMOTE_IS_SWITCH or (kind not in (0, 1) and bool(switch_links)),
                gpu=kind == 0,
                bus_id=remote and _text(remote.busId),  # type: ignore[arg-type]
            )
        return links

    def _fields(self, wanted: list[Any]) -> list[int | None]:
        values = self._try("FieldValues", wanted)
        if values is None:
            return [None] * len(wanted)
        numbers: list[int | None] = []
        for field in values:
            if field.nvmlReturn:  # this field failed
                numbers.append(None)
            elif field.valueType == 1:  # NVML_VALUE_TYPE_UNSIGNED_INT
                numbers.append(field.value.uiVal)
            else:
                numbers.append(field.value.ullVal)
        return numbers

    def _errors(self, links: list[int]) -> list[list[Any]]:
        """Every counter that can be read, as link, name and count."""
        if links and self._try("NvLinkErrorCounter", links[0], 0) is not None:
            cells = [(link, name) for link in links for name in _COUNTERS]
            counts = [self._try("NvLinkErrorCounter", link, _COUNTERS[name]) for link, name in cells]
        else:
            cells = [(link, name) for link in links for name in _BLACKWELL_COUNTERS]
            counts = self._fields([(_BLACKWELL_COUNTERS[name], link) for link, name in cells]) if cells else []
        return [[link, name, count] for (link, name), count in zip(cells, counts, strict=True) if count is not None]
