from diagtools.rules import Affected, Assessment, Condition, Fact, Failure, Report, gpu_condition
from diagtools.rules.releases import is_before, upgrade_flashinfer

_TRTLLM = ("flashinfer_trtllm", "flashinfer_trtllm_routed")


def assess(report: Report) -> Assessment | None:
    quantization = report.setting("quantization")
    if report.engine != "sglang" or quantization.value != "nvfp4_online":
        return None
    backend = report.setting("moe_runner_backend")
    if backend.value == "auto" or (backend.place is None and report.shows_launch):
        backend = Fact("flashinfer_trtllm", origin="default", note="with `nvfp4_online`")
    advice = [upgrade_flashinfer(report, "0.6.18")]
    if is_before(report, "sglang", "0.5.18") is False:  # earlier releases refuse that backend with `nvfp4_online`
        advice.append("To keep both builds, use other MoE kernels: `--moe-runner-backend flashinfer_cutedsl`.")
    return Assessment(
        conditions=[
            Condition.present("The activations are NVFP4 with a scale for each token", quantization),
            Condition.on("The experts run on TRTLLM's kernels", backend, lambda name: name in _TRTLLM),
            gpu_condition(report, "The GPU is data-centre Blackwell", 10),
        ],
        advice=advice,
        details=["It happens only at the batch sizes for which that tile is chosen, so a short test may pass."],
        cautions=["Keep autotuning on: the kernel that is taken without it was reported to give NaN too."],
    )


FAILURE = Failure(
    id="nvfp4-per-token-nan",
    title="TRTLLM's MoE may return NaN for NVFP4 with per-token scales",
    cause="FlashInfer 0.6.16 added kernels with a tile of 192 tokens to the TRTLLM MoE. "
    "With a scale for each token their output is not finite.",
    affected=(Affected("flashinfer-python", first="0.6.16", fixed="0.6.18"),),
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/4486",
        "https://github.com/flashinfer-ai/flashinfer/pull/4563",
        "https://github.com/flashinfer-ai/flashinfer/pull/4854",
    ),
    assess=assess,
    predicts=True,
    risk_only=True,
    is_silent=True,
    engines=("sglang",),
    depends_on=("gpus", "quantization", "moe_runner_backend"),
    why_no_reproducer="the faulty kernels need Blackwell",
)
