from __future__ import annotations

import re

from diagtools.facts.error import Error
from diagtools.facts.fact import Fact
from diagtools.facts.multicast import multicast_of
from diagtools.facts.report import Report
from diagtools.failures.failure import Assessment, Condition, Failure, Scenario
from diagtools.failures.helpers import error_matching, gpu_condition
from diagtools.releases.settings import ALLREDUCE_BACKEND, FUSE_ALLREDUCE
from diagtools.releases.versions import Affected

_VLLM = Affected("vllm", first="0.17.0", fixed="0.27.0")
_MNNVL_BY_DEFAULT = Affected("vllm", first="0.25.0", fixed="0.27.0")
_MNNVL_ACROSS_NODES = Affected("vllm", first="0.19.0", fixed="0.27.0")
_LIKE = "0.26.0"
_WORKSPACE = "FlashInfer Allreduce norm fusion workspace with backend="
_SIGNATURES = {
    "mnnvl-chosen": r"(?:Auto-selected|Using) flashinfer allreduce backend: mnnvl",
    "mnnvl-ready": rf"Initialized (?:{_WORKSPACE}|FlashInfer All Reduce workspace: backend=)mnnvl",
    "mnnvl-given-up": rf"Initialized {_WORKSPACE}trtllm|Failed to initialize {_WORKSPACE}"
    r"|(?:Auto-selected|Using) flashinfer allreduce backend: trtllm"
    r"|FlashInfer mnnvl allreduce workspace unavailable|FlashInfer MNNVL multicast is unavailable",
}
# Their layers ask for the workspace themselves, whatever the compiler pass is set to.
_ALWAYS_FUSED = re.compile(r"minimax[-_]?m3|deepseek[-_]?v3[._]?2", re.IGNORECASE)


def assess(report: Report) -> Assessment | None:
    multicast = multicast_of(report)
    # With multicast, or once vLLM has given the workspace up, an illegal access has some other cause.
    if multicast.value == "present" or report.quoted("mnnvl-given-up") or report.platform not in ("cuda", None):
        return None
    conditions = [Condition.on("NVLink multicast is absent", multicast, lambda value: value == "absent")]
    error = error_matching(report, "an illegal memory access was encountered|cudaErrorIllegalAddress")
    quotes = [*report.quoted("mnnvl-chosen")[-1:], *report.quoted("mnnvl-ready")[-1:]]
    if not (quotes or (error and _shows_mnnvl(error, report))):
        error = None
        conditions += _would_choose_mnnvl(report)
    elif multicast.value is None and _VLLM.status(report.system.package("vllm").value) == "fixed":
        return None  # a fixed release keeps an MNNVL workspace only where there is multicast
    advice, cautions = _advice(report)
    return Assessment(error=error, quotes=quotes, conditions=conditions, advice=advice, cautions=cautions)


def _shows_mnnvl(error: Error, report: Report) -> bool:
    in_kernel = "trtllm_mnnvl" in error.message or any("trtllm_mnnvl_ar" in frame.file for frame in error.frames)
    requested = ALLREDUCE_BACKEND.read(report).value == "mnnvl" and all(c.holds for c in _fusion_runs(report))
    return in_kernel or requested


def _would_choose_mnnvl(report: Report) -> list[Condition]:
    backend, version = ALLREDUCE_BACKEND.read(report), report.system.package("vllm").value
    if backend.place is None or backend.value == "auto":
        default = _MNNVL_ACROSS_NODES if report.nodes.number != 1 else _MNNVL_BY_DEFAULT
        # A dev build may fall on either side of the change of default.
        backend = Fact("mnnvl" if default.status(version) == "affected" else None, origin="default")
    return [
        Condition.on("The all-reduce backend is MNNVL", backend, lambda name: name == "mnnvl"),
        *_fusion_runs(report),
    ]


def _fusion_runs(report: Report) -> list[Condition]:
    size, fusion = report.parallel_size("tensor"), FUSE_ALLREDUCE.read(report)
    if fusion.switch is None and (fusion.place is None or fusion.value == "None"):
        level = report.setting("optimization_level").number
        compiled = not report.setting("enforce_eager").switch and level not in (0, 1)
        fusion = Fact(str(compiled).lower(), origin="default")
    if _ALWAYS_FUSED.search(_model(report)):
        fusion = Fact("true", origin="inferred", note="this model always asks for the workspace")
    return [
        Condition.on("Tensor parallel size is 2, 4, 8 or 16", size, lambda _: size.number in (2, 4, 8, 16)),
        Condition.on("All-reduce fusion is on", fusion, lambda _: fusion.switch),
        gpu_condition(report, "The GPU is Hopper or data-centre Blackwell", 9, 10),
    ]


def _advice(report: Report) -> tuple[list[str], list[str]]:
    fusion_off = FUSE_ALLREDUCE.write("false", report, like=_LIKE)
    if any(name.startswith("compilation_config.") for name in report.launch_settings):
        fusion_off += ", merged into the configuration that you already pass"
    trtllm = ALLREDUCE_BACKEND.write("trtllm", report, like=_LIKE)
    upgrade = (
        "Upgrade to vLLM 0.27.0 or later: it destroys the null workspace, then falls back to TRTLLM on one "
        "node and turns fusion off on several."
    )
    use_trtllm = [f"On one node, {trtllm} also avoids the crash."] * (report.nodes.number == 1)
    cautions = [
        "The TRTLLM fallback is reported 10 to 34 times slower than no fusion on bridged NVLink "
        "(H100 NVL and H200 NVL), so keep fusion off there after upgrading."
    ]
    if _ALWAYS_FUSED.search(_model(report)):
        cautions.append("Turning fusion off does not help this model, which asks for the workspace itself.")
        return [upgrade, *use_trtllm], cautions
    return [f"Turn the fusion off: {fusion_off}.", upgrade, *use_trtllm], cautions


def _model(report: Report) -> str:
    return f"{report.setting('model').value} {report.setting('architecture').value}"


FAILURE = Failure(
    id="mnnvl-null-multicast",
    title="MNNVL all-reduce is given a null multicast pointer",
    cause="Without NVLink multicast FlashInfer still builds an MNNVL workspace, with `mc_ptr == 0`. "
    "vLLM accepts it, and the fused all-reduce kernel writes through that pointer.",
    affected=(_VLLM, Affected("flashinfer-python", first="0.6.10", fixed="0.6.15")),
    links=(
        "https://github.com/vllm-project/vllm/pull/49043",
        "https://github.com/vllm-project/vllm/issues/48071",
        "https://github.com/vllm-project/vllm/pull/48075",
        "https://github.com/flashinfer-ai/flashinfer/pull/3745",
    ),
    assess=assess,
    signatures=_SIGNATURES,
    depends_on=(
        *("gpus", "multicast", "topology", "visible_gpus"),
        *("tensor_parallel_size", "nnodes", "enforce_eager", "optimization_level"),
        *ALLREDUCE_BACKEND.names,
        *FUSE_ALLREDUCE.names,
    ),
    scenario=Scenario("vllm", broken="0.26.0", fixed="0.27.0", companions={"flashinfer-python": "0.6.14"}),
)
