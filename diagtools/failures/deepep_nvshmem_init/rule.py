import re

from diagtools.rules import Assessment, Condition, Error, Failure, Report, Signature, may_predict, sight
from diagtools.rules.hardware import came_up
from diagtools.rules.launch_flags import ALL2ALL_BACKEND
from diagtools.rules.releases import is_before

_GAVE_UP = Signature(
    "nvshmem-gave-up",
    ("nvshmem setup connections failed", "NVSHMEM API called before"),
    r"nvshmem setup connections failed|NVSHMEM API called before NVSHMEM initialization has completed",
)
_NO_IBGDA = Signature("nvshmem-no-ibgda", ("init failed for transport",), r"init failed for transport: IBGDA")
_DRIVER = (
    "Enable IBGDA on the host: either the driver options `NVreg_EnableStreamMemOPs=1` and "
    '`NVreg_RegistryDwords="PeerMappingOverride=1;"`, or GDRCopy with its `gdrdrv` module.'
)
_ROUTE = "The NICs cannot reach each other: check which ones NVSHMEM uses (`NVSHMEM_HCA_LIST`), and on RoCE the GID."
_FIXES = {
    "cannot allocate mlx5dv_devx_uar": "Give the container more rights over the NICs: `--privileged` fixed one case.",
    "is not enumerated as an mlx5 device": "IBGDA needs NICs on the mlx5 driver; name those in `NVSHMEM_HCA_LIST`.",
    "cannot allocate buffer on the specified memory type": _DRIVER,
    "Unable to create ah": _ROUTE,
    "ibv_modify_qp failed": _ROUTE,
}
_REASON = Signature("nvshmem-reason", tuple(_FIXES), "|".join(_FIXES))
_NVSHMEM_WORDS = ("nvshmem", "non-zero status: ", "NULL value ")


def assess(report: Report) -> Assessment | None:
    gave_up = sight(report, _GAVE_UP)
    seen = gave_up or sight(report, _NO_IBGDA)
    if seen is None:
        return _prediction(report)
    root = report.root_error
    # Without that transport no token reaches the other node, and DeepEP's wait for it runs out.
    tied = root if root and (_is_of_nvshmem(root) or re.search("DeepEP error: .{0,20}timeout", root.headline)) else None
    # The loss of one transport is only a warning, so it explains no other crash.
    if not gave_up and (came_up(report) or any(_is_another_crash(error) for error in report.errors)):
        return None
    reasons = report.quoted(_REASON.name)[-1:]
    fixes = [fix for words, fix in _FIXES.items() for quote in reasons if words in quote.text]
    return Assessment(
        seen=seen,
        error=tied,
        quotes=[quote for quote in reasons if not (tied and tied.place == quote.place)],
        conditions=[] if gave_up else [Condition("The engine stopped at this line", None)],
        advice=[*(fixes or [_DRIVER]), *_without_rdma(report)],
    )


def _is_of_nvshmem(error: Error) -> bool:
    in_set_up = any(frame.package == "deep_ep" and frame.function == "__init__" for frame in error.frames)
    return in_set_up or any(words in error.headline for words in _NVSHMEM_WORDS)


def _is_another_crash(error: Error) -> bool:
    in_deepep = any(frame.package == "deep_ep" for frame in error.frames)
    return error.role in ("root", "other") and not (in_deepep or _is_of_nvshmem(error))


def _without_rdma(report: Report) -> list[str]:
    if report.engine == "vllm":
        plain = "naive" if is_before(report, "vllm", "0.11.0") else "allgather_reducescatter"
        return [f"To run without DeepEP: {ALL2ALL_BACKEND.write(plain, report, like='0.26.0')}."]
    if report.engine == "sglang":
        return ["On one node, `--deepep-mode normal` needs no RDMA."]
    return []


def _prediction(report: Report) -> Assessment | None:
    topology = report.topology
    if not (topology and report.system.from_our_collector) or topology.nics:
        return None
    backend = ALL2ALL_BACKEND.read(report)
    ranks = report.parallel_size("data").number or 1
    several_nodes = (report.nodes.number or 1) > 1
    uses_rdma = backend.value == "deepep_low_latency" or (backend.value == "deepep_high_throughput" and several_nodes)
    if not uses_rdma or ranks < 2 or not may_predict(report):
        return None
    conditions = [
        Condition.present("The all2all backend is one of DeepEP's that set up RDMA", backend),
        Condition("This machine shows no RDMA NIC", True, "none", "measured", topology.place),
    ]
    return Assessment(conditions, ["Pass the host's RDMA devices into the container.", *_without_rdma(report)])


FAILURE = Failure(
    id="deepep-nvshmem-init",
    title="DeepEP cannot bring up NVSHMEM over RDMA",
    cause="In low-latency mode, and across nodes, DeepEP has the GPUs drive RDMA NICs directly (IBGDA).",
    links=(
        "https://github.com/sgl-project/sglang/issues/12533",
        "https://github.com/sgl-project/sglang/issues/7450",
        "https://github.com/deepseek-ai/DeepEP/issues/139",
    ),
    assess=assess,
    predicts=True,
    signatures=(_GAVE_UP, _NO_IBGDA, _REASON),
    risk_only=True,
    supersedes=("deepep-dispatch-timeout",),
    why_no_reproducer="it needs several GPUs and RDMA NICs",
    depends_on=("topology", "data_parallel_size", *ALL2ALL_BACKEND.names),
)
