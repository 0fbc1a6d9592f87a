import re

from diagtools.rules import Assessment, Condition, Failure, Report, Signature, sight
from diagtools.rules.backends import is_fallback
from diagtools.rules.hardware import NCCL_CUDA_ERROR, OK, PCIE_CARD

# `CUDA driver error: system not yet initialized` is left out: it comes from multicast, once CUDA has started.
# Matches: Error 802: system not yet initialized
_NOT_READY = Signature(
    "error-802",
    ("system not yet initialized", "cudaErrorSystemNotReady", "CUDA_ERROR_SYSTEM_NOT_READY"),
    r"(?:Error 802: |CUDA error: |Cuda failure (?:802 )?')system not yet initialized"  # the error's text
    r"|cudaErrorSystemNotReady"  # its name in the runtime
    r"|CUDA_ERROR_SYSTEM_NOT_READY",  # and in the driver
)
_ENDINGS = rf"No CUDA GPUs are available|no GPUs found|No accelerator|{NCCL_CUDA_ERROR}"
_UNFINISHED = ("not started", "in progress")


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _NOT_READY, behind=_ENDINGS)
    measured = _measured(report)
    # Our own dump quotes the error too, but it describes the machine, not a run.
    if seen and (is_fallback(report, seen.quote) or (measured and seen.error is None)):
        seen = None
    conditions = _board(report) if seen else measured
    if not (seen or conditions):
        return None
    driver = re.fullmatch(r"\d{3}\.\d{1,3}(?:\.\d{1,3})?", report.system.driver.value or "")
    version = f"version {driver[0]}, the same as the driver" if driver else "exactly the driver's version"
    return Assessment(
        seen=seen,
        conditions=conditions,
        advice=[
            "On the host, run `systemctl status nvidia-fabricmanager`. If it is missing or has failed, "
            f"install it in {version}, and start it.",
            "It is ready when `nvidia-smi -q` gives the fabric's state as `Completed`.",
            "This cannot be done from inside a container; on a rented one, ask the provider.",
        ],
        values={"driver": driver[0] if driver else None},
    )


def _board(report: Report) -> list[Condition]:
    card = next((gpu for gpu in report.gpus_in_use if PCIE_CARD.search(gpu.name)), None)
    return [Condition("The GPUs are on an NVSwitch board", False, card.name, "inferred", card.place)] if card else []


def _measured(report: Report) -> list[Condition]:
    status = report.system.fact("cuda_status")
    if (status.value or "").startswith("Error 802"):
        return [Condition.present("The CUDA driver answers with error 802", status)]
    states = (gpu.fact("fabric_state") for gpu in report.gpus_in_use if status.value != OK)
    unfinished = next((state for state in states if state.value in _UNFINISHED), None)
    return [Condition.present("The fabric's set-up has not finished", unfinished)] if unfinished else []


FAILURE = Failure(
    id="fabric-manager-802",
    title="CUDA does not start, because the NVSwitch fabric is not ready",
    cause="On an NVSwitch board CUDA waits for Fabric Manager, even for one GPU. `nvidia-smi` lists the GPUs anyway.",
    links=(
        "https://github.com/gpustack/gpustack/issues/4154",
        "https://github.com/huggingface/huggingface_hub/issues/4128",
        "https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/index.html",
    ),
    assess=assess,
    predicts=True,
    signatures=(_NOT_READY,),
    why_no_reproducer="it needs an NVSwitch host with Fabric Manager stopped",
    depends_on=("gpus", "cuda_status", "fabric_state"),
    covers=("cuda-error-802", "fabric-not-ready"),
)
