import math

from diagtools.rules import (
    Assessment,
    Condition,
    Failure,
    Report,
    Scenario,
    Signature,
    error_matching,
    may_predict,
    sight,
)
from diagtools.rules.hardware import NCCL_SYSTEM_ERROR, NCCL_WARNS, came_up, tensor_parallel
from diagtools.rules.releases import vllm_release

# Newer releases of NCCL add errno's text, which must then be the lack of space.
# Matches: Error while creating shared memory segment /dev/shm/nccl-a1B2c3 (size 9637888)
_NCCL = Signature(
    "nccl-shm",
    ("creating shared memory segment", "failed to extend /dev/shm"),
    r"(?:Error while creating shared memory segment \S{1,200} \(size (?P<size>\d{1,15})\)"
    r"|failed to extend /dev/shm/nccl-\S{1,40} to (?P<extent>\d{1,15}) bytes)"
    r"(?!, error: (?!No space left))",  # no other errno follows
)
_NOT_SPACE = Signature("nccl-shm-not-pinned", ("shmutils.cc",), rf"shmutils\.cc{NCCL_WARNS} Cuda failure")
# Matches: Insufficient space in /dev/shm: 240 MiB required, 64 MiB free.
_VLLM = Signature(
    "vllm-shm",
    ("Insufficient space in /dev/shm",),
    r"Insufficient space in /dev/shm"
    r"(?: for .{1,100}?)?: "  # what it was needed for
    r"(?P<needed>\d{1,9}) MiB required, (?P<free>\d{1,9}) MiB free",
)
_DOCKER_DEFAULT_MIB = 64
_QUEUE_MIB = 240  # each worker's reply queue: ten chunks of 24 MiB
_CHECKS_FROM = (0, 27)


def assess(report: Report) -> Assessment | None:
    if seen := sight(report, _VLLM):
        needed, free = int(seen.match["needed"]), int(seen.match["free"])
        return Assessment(
            seen=seen,
            advice=_advice(report, needed),
            details=[f"vLLM asked for {needed} MiB at once, and {free} MiB were free."],
            values={"required_mib": needed, "free_mib": free},
        )
    if report.quoted(_NOT_SPACE.name):  # the segment was made, and CUDA refused to pin it
        return None
    if seen := sight(report, _NCCL, behind=NCCL_SYSTEM_ERROR):
        size = int(seen.match["size"] or seen.match["extent"])
        details = [f"NCCL needs many segments, and could not make one more of {size / 2**20:.1f} MiB."]
        return Assessment((), _advice(report), seen, details=details, values={"segment_bytes": size})
    return _from_free_space(report)


def _from_free_space(report: Report) -> Assessment | None:
    free = report.system.fact("shm_free_mib")
    if free.number is None or free.number >= _QUEUE_MIB or came_up(report):
        return None
    release = vllm_release(report)
    own_workers = report.setting("distributed_executor_backend").value in ("mp", None)
    refused = bool(release and release.release[:2] >= _CHECKS_FROM and own_workers and report.engine == "vllm")
    if not refused and free.number > _DOCKER_DEFAULT_MIB:
        return None
    limit = f"less than {_QUEUE_MIB}" if refused else f"at most {_DOCKER_DEFAULT_MIB}"
    small = Condition.present(f"`/dev/shm` has {limit} MiB free", free)
    values = {"free_mib": free.number}
    if error := error_matching(report, NCCL_SYSTEM_ERROR):
        named = Condition("With `NCCL_DEBUG=WARN`, NCCL names a shared memory segment", None)
        return Assessment([small, named], _advice(report), error=error, values=values)
    workers = _workers(report)
    if workers < 2 or not may_predict(report):
        return None
    detail = (
        f"vLLM {release} refuses to make a worker's queue of {_QUEUE_MIB} MiB."
        if refused
        else "This release does not check the space, so it fails only once the space is used up."
    )
    several = Condition("The engine has several workers", True, str(workers), report.parallel_size("tensor").origin)
    return Assessment([several, small], _advice(report), details=[detail], values=values)


def _workers(report: Report) -> int:
    return (tensor_parallel(report) or 1) * (report.setting("pipeline_parallel_size").number or 1)


def _advice(report: Report, needed_mib: int = 0) -> list[str]:
    # NCCL's guide asks for 1 GiB. vLLM's queues come on top: one for each worker, and one to reach them all.
    queues = (min(_workers(report), 8) + 1) * _QUEUE_MIB
    extra = needed_mib if needed_mib > _QUEUE_MIB else 0
    gib = 1 + math.ceil((queues + extra) / 1024)
    docker = f"Start the container with `--shm-size={gib}g`, or with `--ipc=host`."
    kubernetes = f"On Kubernetes, mount an `emptyDir` with `medium: Memory` at `/dev/shm`, of {gib} GiB or more."
    leftovers = "If it is large but full, delete the `nccl-*` and `psm_*` files that crashed runs left there."
    if (report.system.fact("shm_size_mib").number or 0) >= gib * 1024 or report.tried_in_vain("ipc"):
        return [leftovers]
    on_kubernetes = report.system.fact("container").value == "kubernetes"
    return [kubernetes, leftovers] if on_kubernetes else [docker, kubernetes, leftovers]


FAILURE = Failure(
    id="nccl-shm-too-small",
    title="`/dev/shm` is too small for several GPUs",
    cause="NCCL and vLLM's workers talk through files in `/dev/shm`, and a container gets little of it by default.",
    links=(
        "https://github.com/vllm-project/vllm/issues/14537",
        "https://docs.nvidia.com/deeplearning/nccl/user-guide/docs/troubleshooting/runtime_and_mpi_issues.html",
    ),
    assess=assess,
    predicts=True,
    signatures=(_NCCL, _NOT_SPACE, _VLLM),
    any_platform=True,
    depends_on=("shm_size_mib", "tensor_parallel_size", "pipeline_parallel_size"),
    scenario=Scenario(
        "vllm", broken="0.27.0", broken_with={"free_mib": 64}, fixed_with={"free_mib": 2048}, contrast="workaround"
    ),
)
