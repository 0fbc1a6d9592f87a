from diagtools.rules import Assessment, Condition, Failure, Report, Signature, sight
from diagtools.rules.hardware import NCCL_CUDA_ERROR, NCCL_WARNS

_IN_SHM = Signature("nccl-217-in-shm", ("Cuda failure 217",), rf"transport/shm\.cc{NCCL_WARNS} Cuda failure 217 ")
_ELSEWHERE = Signature(
    "nccl-217-elsewhere", ("Cuda failure 217",), rf"(?<!/shm)\.(?:cc|h){NCCL_WARNS} Cuda failure 217"
)
# torch repeats NCCL's last warning without its file.
_UNPLACED = Signature("nccl-217", ("Cuda failure 217",), r"(?:^|Last error: ?)Cuda failure 217 'peer access")
_SWITCH = "NCCL_CUMEM_HOST_ENABLE"


def assess(report: Report) -> Assessment | None:
    seen, conditions = sight(report, _IN_SHM, behind=NCCL_CUDA_ERROR), []
    if seen is None:
        seen = sight(report, _UNPLACED, behind=NCCL_CUDA_ERROR)
        if seen is None or report.quoted(_ELSEWHERE.name) or report.setting(_SWITCH).switch is False:
            return None
        conditions.append(Condition("With `NCCL_DEBUG=WARN`, NCCL names `transport/shm.cc`", None))
    advice = [
        f"Set `{_SWITCH}=0` for every worker. NCCL then uses `/dev/shm`, so give that 1 GiB or more.",
        "A newer driver is reported to help too.",
    ]
    return Assessment(conditions, advice, seen, cautions=["`NCCL_P2P_DISABLE=1` does not help, despite the message."])


FAILURE = Failure(
    id="nccl-cumem-host-217",
    title="NCCL cannot share host memory between GPUs that lack peer access",
    cause="Without peer access NCCL goes through host memory, which it shares by CUDA's `cuMem` calls. "
    "Some drivers refuse that too.",
    links=("https://github.com/NVIDIA/nccl/issues/1838", "https://github.com/ray-project/ray/pull/64109"),
    assess=assess,
    signatures=(_IN_SHM, _ELSEWHERE, _UNPLACED),
    why_no_reproducer="it needs two PCIe GPUs without peer access, on a driver that has the fault",
    depends_on=("driver", _SWITCH),
)
