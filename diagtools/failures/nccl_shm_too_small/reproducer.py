"""Make the queue that each of vLLM's workers replies on, at its default size."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace

from diagtools.rules import NotAffectedError, NotApplicableError, Observation, Sandbox

MIB = 2**20


def run(sandbox: Sandbox, free_mib: int = 64) -> Observation:
    home = sandbox.find("def check_shm_free_space(", "vllm/distributed/device_communicators/shm_broadcast")
    if home is None:
        raise NotApplicableError("this build does not check the space in /dev/shm")
    if not Path("/dev/shm").is_dir():
        raise NotAffectedError("this machine has no /dev/shm")
    module = sandbox.load(home)
    sandbox.stand_in("the free space of `/dev/shm`, since only root can mount a smaller one")
    module.shutil = SimpleNamespace(disk_usage=lambda path: SimpleNamespace(free=free_mib * MIB))
    try:
        buffer = module.MessageQueue(1, 1).buffer
    except RuntimeError as error:
        if not str(error).startswith("Insufficient space in /dev/shm"):
            raise
        summary = f"with {free_mib} MiB free, vLLM refused to make a worker's queue; NCCL was not run"
        return Observation(summary, "reported-error", {"free_mib": free_mib}, error)
    buffer.shared_memory.unlink()
    size = round(buffer.shared_memory.size / MIB)
    summary = f"with {free_mib} MiB free, vLLM made a worker's queue of {size} MiB"
    return Observation(summary, None, {"free_mib": free_mib, "queue_mib": size})
