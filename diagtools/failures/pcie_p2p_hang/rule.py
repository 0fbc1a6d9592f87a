from diagtools.rules import Assessment, Condition, Failure, Quote, Report, Sighting, Signature, may_predict
from diagtools.rules.hardware import (
    GROUP_INPUTS,
    advertises_p2p,
    came_up,
    nvlink_in_group,
    several_gpus,
    tensor_parallel,
)

_NCCL_STARTS = Signature("nccl-starts", (" is using nccl==",), r"^(?:vLLM|sglang) is using nccl==")
# NCCL's last words before the first all-reduce.
_NCCL_READY = Signature(
    "nccl-ready", ("Init COMPLETE", "INFO Connected all "), r"NCCL INFO (?:Connected all|.{0,300}?Init COMPLETE)"
)
# Matches: No available shared memory broadcast block found in 60 seconds.
_WAITING = Signature(
    "waiting-for-workers",
    ("No available shared memory broadcast", "Waiting for output from MQLLMEngine", "core engine proc(s) to start"),
    r"^(?:No available shared memory broadcast block"  # at the start of the line
    r"|Waiting for output from MQLLMEngine"
    r"|Waiting for \d+ local)",
)
# Lines that are logged only after NCCL's set-up.
# Matches: Loading weights took 3.10 seconds
_PROGRESS = Signature(
    "past-nccl",
    (
        *("is assigned as", "Starting to load model", "Loading model weights", "Loading weights took"),
        *("Model loading took", "Init torch distributed ends", "Load weight ", "checkpoint shards: 100%"),
    ),
    r"is assigned as"
    r"|Starting to load model"
    r"|Loading (?:model )?weights took"
    r"|Model loading took"
    r"|Init torch distributed ends"
    r"|Load weight (?:begin|end)"
    r"|checkpoint shards: 100%",
)
# Unlike the others this one is for the reporter's own words, so it matches from the start of the line.
# A logged request may contain the same words, and must not be kept.
# Matches: My server hangs here.
_COMPLAINT = Signature(
    "reporter-says-hang",
    (" hang", " Hang", " hung", "stuck", "Stuck", " freez", " stalls", "卡住", "卡死"),
    r"""(?x) ^
    (?! .{0,300}? (?:prompt|text|content) ['\"]? [:=] )  # not a request
    (?! .{400} )                                         # nor a long line
    .{0,300}?
    (?: (?<!not\ ) (?<!n't\ ) (?<!no\ ) (?<!longer\ )    # not denied
        \b (?i: hang(?:s|ing)? | hung | stuck | freezes? | stalls ) \b
      | 卡[住死]                                         # "stuck" in Chinese
    )""",
)
_LINES_PER_RANK = 2
_MOST_RANKS = 8


def assess(report: Report) -> Assessment | None:
    start = next(reversed(report.quoted(_NCCL_STARTS.name)), None)
    iommu = report.system.fact("iommu")
    if not (start or iommu.value) or report.setting("NCCL_P2P_DISABLE").switch or came_up(report):
        return None
    if report.tried_in_vain("NCCL_P2P_DISABLE"):
        return None
    nvlink, p2p = nvlink_in_group(report), advertises_p2p(report)
    if nvlink.value not in ("none", "some") or p2p is False or report.nodes.number != 1:
        return None
    over_pcie = Condition.on("Some of the GPUs are joined by PCIe alone", nvlink, lambda joined: joined != "all")
    advice = [
        "Start it with `NCCL_P2P_DISABLE=1` and `--disable-custom-all-reduce`. If it then comes up, this is the cause.",
        "To keep peer-to-peer, turn off ACS and the IOMMU on the host.",
    ]
    if start and (signs := _signs_of_a_hang(report, start)) and (match := _NCCL_STARTS.search(start.text)):
        proof = Condition("It starts with peer-to-peer turned off", None, note="only a run can tell")
        return Assessment(seen=Sighting(match, None, start), quotes=signs, conditions=[over_pcie, proof], advice=advice)
    if not (may_predict(report) and p2p and tensor_parallel(report) > 1 and "translated" in f"{iommu.value}"):
        return None
    return Assessment(
        conditions=[
            several_gpus(report),
            over_pcie,
            Condition("The driver advertises peer-to-peer", True, "OK", "measured"),
            Condition.on("The IOMMU translates addresses", iommu, lambda mode: "translated" in mode),
        ],
        advice=["If it hangs after `is using nccl==`: " + advice[0][0].lower() + advice[0][1:], advice[1]],
    )


def _signs_of_a_hang(report: Report, start: Quote) -> list[Quote]:
    """Most logs that end here were merely cut, so someone must also say that it hangs: the reporter or the engine."""
    end = report.log_end
    crashed = any(error.role != "handled" and error.type != "KeyboardInterrupt" for error in report.errors)
    if end is None or end.source != start.place.source or crashed or report.quoted(_PROGRESS.name):
        return []

    def later(signature: Signature) -> list[Quote]:
        own = (quote for quote in report.quoted(signature.name) if quote.place.source == end.source)
        return [quote for quote in own if quote.place.line > start.place.line]

    waits = later(_WAITING)
    last = max(quote.place.line for quote in (start, *later(_NCCL_READY), *waits))
    # Only the first copy of a line is kept, and each rank prints one.
    if abs(end.line - last) > _LINES_PER_RANK * min(max(tensor_parallel(report), 2), _MOST_RANKS):
        return []
    complaints = [quote for quote in report.quoted(_COMPLAINT.name) if quote.level is None]
    # vLLM polls for its engine in every start, so only this line shows a long wait.
    return complaints[:1] or [quote for quote in waits if quote.text.startswith("No available")][:1]


FAILURE = Failure(
    id="pcie-p2p-hang",
    title="Peer-to-peer is advertised over PCIe, but does not work",
    cause="ACS or an IOMMU redirects the traffic between the GPUs, so the first all-reduce waits for ever.",
    links=(
        "https://github.com/vllm-project/vllm/issues/51513",
        "https://github.com/vllm-project/vllm/issues/9920",
        "https://docs.nvidia.com/deeplearning/nccl/user-guide/docs/troubleshooting/gpu_troubleshooting.html",
    ),
    assess=assess,
    predicts=True,
    signatures=(_NCCL_STARTS, _NCCL_READY, _WAITING, _PROGRESS, _COMPLAINT),
    risk_only=True,
    why_no_reproducer="it needs two PCIe GPUs on a board that has the fault",
    depends_on=(*GROUP_INPUTS, "iommu", "NCCL_P2P_DISABLE"),
)
