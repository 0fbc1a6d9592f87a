from diagtools.rules import (
    Affected,
    Assessment,
    Condition,
    Error,
    Fact,
    Failure,
    GpuScenario,
    Report,
    Scenario,
    Signature,
    error_matching,
)
from diagtools.rules.backends import ALLREDUCE_CHOICE, known, step_condition, steps_assuming
from diagtools.rules.collectives import ALLREDUCE_INPUTS, fusion_off, is_always_fused
from diagtools.rules.hardware import multicast_of
from diagtools.rules.launch_flags import ALLREDUCE_BACKEND

_VLLM = Affected("vllm", first="0.17.0", fixed="0.27.0")
_LIKE = "0.26.0"
_WORKSPACE = "FlashInfer Allreduce norm fusion workspace with backend="
_CHOSEN = "(?:Auto-selected|Using) flashinfer allreduce backend:"
_SIGNATURES = (
    Signature("mnnvl-chosen", ("allreduce backend: mnnvl",), rf"^{_CHOSEN} mnnvl"),
    Signature(
        "mnnvl-ready",
        ("backend=mnnvl",),
        rf"^Initialized (?:{_WORKSPACE}|FlashInfer All Reduce workspace: backend=)mnnvl",
    ),
    # Matches: Auto-selected flashinfer allreduce backend: trtllm
    Signature(
        "mnnvl-given-up",
        (
            _WORKSPACE,
            "All Reduce workspace: ",
            "allreduce backend: trtllm",
            "workspace unavailable",
            "multicast is unavailable",
        ),
        rf"^(?:Initialized {_WORKSPACE}trtllm"  # at the start of the line
        rf"|Failed to initialize {_WORKSPACE}"
        rf"|{_CHOSEN} trtllm"
        r"|FlashInfer mnnvl allreduce workspace unavailable"
        r"|FlashInfer MNNVL multicast is unavailable"
        r"|Failed to initialize FlashInfer All Reduce workspace: )",
    ),
)


def assess(report: Report) -> Assessment | None:
    multicast = multicast_of(report)
    # With multicast, or once vLLM has given the workspace up, an illegal access has some other cause.
    if multicast.value == "present" or report.quoted("mnnvl-given-up"):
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
    requested = ALLREDUCE_BACKEND.read(report).value == "mnnvl"
    return in_kernel or (requested and all(condition.holds for condition in _would_choose_mnnvl(report)))


def _would_choose_mnnvl(report: Report) -> list[Condition]:
    # Multicast is a condition of its own. A log that shows MNNVL in use is evidence, and does not get here.
    assumed = {"multicast": known("multicast", Fact("absent"), False)}
    steps = steps_assuming(ALLREDUCE_CHOICE, report, assumed, "parallel", "fusion", "limit", "backend")
    return [
        step_condition(steps.get("parallel"), "Tensor parallel size is over 1", lambda answer: answer == "yes"),
        step_condition(steps.get("fusion"), "All-reduce fusion is on", lambda answer: answer == "yes"),
        step_condition(steps.get("limit"), "This GPU and TP have a size limit", lambda answer: answer != "no entry"),
        step_condition(steps.get("backend"), "The all-reduce backend is MNNVL", lambda answer: answer == "mnnvl"),
    ]


def _advice(report: Report) -> tuple[list[str], list[str]]:
    trtllm = ALLREDUCE_BACKEND.write("trtllm", report, like=_LIKE)
    upgrade = (
        "Upgrade to vLLM 0.27.0 or later: it destroys the null workspace, then falls back to TRTLLM on one "
        "node and turns fusion off on several."
    )
    use_trtllm = []
    if (report.nodes.number or 1) == 1:
        use_trtllm.append(f"On one node, {trtllm} also avoids the crash.")
    cautions = [
        "The TRTLLM fallback is reported 10 to 34 times slower than no fusion on bridged NVLink "
        "(H100 NVL and H200 NVL), so keep fusion off there after upgrading."
    ]
    if is_always_fused(report):
        cautions.append("Turning fusion off does not help this model, which asks for the workspace itself.")
        return [upgrade, *use_trtllm], cautions
    return [f"Turn the fusion off: {fusion_off(report)}.", upgrade, *use_trtllm], cautions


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
    predicts=True,
    engines=("vllm",),
    signatures=_SIGNATURES,
    supersedes=("illegal-memory-access",),
    depends_on=ALLREDUCE_INPUTS,
    scenario=Scenario(
        "vllm", broken="0.26.0", fixed="0.27.0", companions={"flashinfer-python": "0.6.14"}, contrast="release"
    ),
    gpu_scenario=GpuScenario(
        "vllm",
        broken="0.26.0",
        fixed="0.27.0",
        companions={"flashinfer-python": "0.6.13"},
        ranks=2,
        can_fault=True,
        contrast="release",
    ),
)
