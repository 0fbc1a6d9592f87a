"""NVML's and the CUDA driver's answers to facts."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from typing import Any

from diagtools.facts.fact import Fact, absent
from diagtools.facts.fields import OK
from diagtools.facts.system import UNNAMED, Gpu
from diagtools.ingest.collect.answers import HERE, Answers, failed, measured
from diagtools.ingest.collect.sysfs import bus_address

_FABRIC_STATES = {1: "not started", 2: "in progress", 3: "completed"}
_NOT_SUPPORTED = "Not Supported"


def driver_facts(nvml: Answers, cuda: Answers) -> dict[str, Fact]:
    """Return the driver's version and CUDA level, and whether NVML and CUDA start."""
    # The CUDA library is what torch gets; a compatibility package puts it ahead of NVML's figure.
    level = (cuda if cuda.get("cuda_level") else nvml).fact("cuda_level", lambda n: f"{n // 1000}.{n % 1000 // 10}")
    return {
        "driver": nvml.fact("driver"),
        "driver_cuda": level,
        "nvml_status": _status(nvml),
        "cuda_status": _status(cuda),
    }


def _status(answers: Answers) -> Fact:
    if answers.get("no_driver") or answers.get("no_device"):
        return absent(answers.reason("start"))
    if (answers.trouble or "").startswith("ModuleNotFoundError"):
        return failed("nvidia-ml-py is not installed beside diagtools")
    return measured(OK if answers.get("start") else answers.reason("start"))


def read_gpus(nvml: Answers, cuda: Answers) -> tuple[Gpu, ...] | None:
    """Return the machine's GPUs from NVML, or else from CUDA. None is unknown."""
    devices = cuda.get("devices")
    if nvml.get("count") is not None:
        return tuple(_gpu(index, nvml, cuda) for index in range(nvml.get("count")))
    if devices:  # a Jetson has no NVML
        return tuple(
            Gpu(index, device["name"] or UNNAMED, HERE, _cuda_facts(device) | _capability(device))
            for index, device in enumerate(devices)
        )
    return None


def addresses(nvml: Answers) -> list[str | None]:
    """Return the PCI address of each GPU, in NVML's order."""
    return [bus_address(nvml.get(f"{index}.bus_id")) for index in range(nvml.get("count") or 0)]


def _capability(device: dict[str, Any]) -> dict[str, Fact]:
    return {} if device["major"] is None else {"compute_capability": measured(f"{device['major']}.{device['minor']}")}


def _cuda_facts(device: dict[str, Any]) -> dict[str, Fact]:
    too_old = failed("this driver does not know the attribute")
    return {
        key: too_old if device[key] is None else measured(bool(device[key])) for key in ("multicast", "fabric_handle")
    }


def _gpu(index: int, nvml: Answers, cuda: Answers) -> Gpu:
    def fact(key: str, convert: Any = str) -> Fact:
        return nvml.fact(f"{index}.{key}", convert)

    name = fact("name").value or UNNAMED
    if not nvml.get(f"{index}.handle"):
        return Gpu(index, name, HERE, {"status": measured(nvml.reason(f"{index}.handle"))})
    address = addresses(nvml)[index]
    device = next((d for d in cuda.get("devices") or () if address and bus_address(d["bus_id"]) == address), None)
    unseen = failed("CUDA does not see this GPU" if cuda.get("devices") is not None else cuda.reason("devices"))
    details = {
        "status": measured(_gpu_status(index, nvml)),
        "bus_id": measured(address) if address else fact("bus_id"),
        "compute_capability": fact("capability", lambda level: f"{level[0]}.{level[1]}"),
        "memory_total_mib": fact("memory", lambda memory: round(memory[0] / 2**20)),
        "memory_free_mib": fact("memory", lambda memory: round(memory[1] / 2**20)),
        "mig": fact("mig"),
        "ecc_errors": fact("ecc_errors"),
        **(_cuda_facts(device) if device else dict.fromkeys(("multicast", "fabric_handle"), unseen)),
        **_fabric_facts(nvml.get(f"{index}.fabric"), fact("fabric")),
        **_link_facts(index, nvml),
        "memory_numa_node": fact("memory_numa_node"),
    }
    return Gpu(index, name, HERE, details)


def _gpu_status(index: int, nvml: Answers) -> str:
    if not nvml.get(f"{index}.finished"):
        return nvml.trouble or "no answer"
    # A virtual machine may refuse any query, but a GPU that is there answers these or says that it cannot.
    refusals = (nvml.reason(f"{index}.{key}") for key in ("name", "memory") if nvml.get(f"{index}.{key}") is None)
    return next((reason for reason in refusals if re.search("lost|restart|Unknown Error", reason)), OK)


def _fabric_facts(fabric: dict[str, Any] | None, lack: Fact) -> dict[str, Fact]:
    if fabric is None:
        return {"fabric_state": lack}
    state = _FABRIC_STATES.get(fabric["state"])
    if state is None:
        return {"fabric_state": absent("this GPU is in no fabric")}
    if state != "completed":
        return {"fabric_state": measured(state)}
    if fabric["error"]:
        return {"fabric_state": measured(f"failed: {fabric['error']}")}
    return {"fabric_state": measured(state), "fabric_clique": measured(fabric["clique"])}


def _link_facts(index: int, nvml: Answers) -> dict[str, Fact]:
    links = nvml.get(f"{index}.links")
    if links is None:
        return {"nvlinks_up": failed(nvml.reason(f"{index}.links"))}
    up = [link for link in links if link["up"]]
    facts = {"nvlinks_up": measured(len(up)), "nvlinks_inactive": measured(len(links) - len(up))}
    peers = Counter(_peer(link, addresses(nvml)) for link in up)
    if "unknown" not in peers:
        facts["nvlinks_to_switch"] = measured(peers["NVSwitch"])
    if up:
        counters = nvml.get(f"{index}.link_errors")
        errors = ", ".join(f"link {link} {name} {count}" for link, name, count in counters or () if count)
        facts["nvlink_peers"] = measured(", ".join(f"{peer} x{count}" for peer, count in sorted(peers.items())))
        facts["nvlink_errors"] = measured(errors or "none") if counters else failed(_NOT_SUPPORTED)
    return facts


def _peer(link: dict[str, Any], known: list[str | None]) -> str:
    address = bus_address(link["bus_id"])
    if address and address in known:
        return f"GPU{known.index(address)}"
    if link["switch"]:
        return "NVSwitch"
    return "a hidden GPU" if link["gpu"] else "unknown"


def visible_gpus(selection: str | None, nvml: Answers, cuda: Answers) -> Fact:
    """Return NVML's indices of the GPUs that CUDA sees, in CUDA's order."""
    known = addresses(nvml)
    seen = [bus_address(device["bus_id"]) for device in cuda.get("devices") or ()]
    if seen and all(address and address in known for address in seen):
        return measured(",".join(str(known.index(address)) for address in seen))
    if cuda.get("no_device"):
        return absent("none")
    if nvml.get("count") is None:
        return failed(nvml.reason("count"))
    entries = [str(index) for index in range(len(known))] if selection is None else selection.split(",")
    # CUDA stops at the first entry that names no GPU.
    chosen = list(itertools.takewhile(lambda index: index is not None, (_named(e.strip(), nvml) for e in entries)))
    if not chosen or len(set(chosen)) < len(chosen):  # and sees nothing if one is named twice
        return absent("none")
    return Fact(",".join(map(str, chosen)), HERE, "inferred", "from the variable, taking CUDA's order to be NVML's")


def _named(entry: str, nvml: Answers) -> int | None:
    """The GPU with this index, or the only one whose UUID starts so."""
    indices = range(nvml.get("count"))
    if entry.isdecimal():
        return int(entry) if int(entry) in indices else None
    prefix = re.sub(r"^MIG-(GPU-[^/]+)/.*", r"\1", entry)  # the form that drivers before 470 had
    uuids = {index: [nvml.get(f"{index}.uuid") or "", *(nvml.get(f"{index}.mig_uuids") or ())] for index in indices}
    found = [index for index in indices if any(uuid.startswith(prefix) for uuid in uuids[index])]
    return found[0] if len(found) == 1 and prefix.startswith(("GPU-", "MIG-")) else None
