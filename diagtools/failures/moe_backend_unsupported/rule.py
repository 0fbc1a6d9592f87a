import re

from packaging.version import Version

from diagtools.rules import Assessment, Condition, Failure, Report, Scenario, Signature, code, may_predict, sight
from diagtools.rules.launch_flags import MOE_BACKEND
from diagtools.rules.models import model_condition
from diagtools.rules.releases import parse_version, unless_changed_since, vllm_release

# Matches: NvFp4 MoE backend 'FLASHINFER_CUTLASS' does not support the deployment configuration
_SIGNATURE = Signature(
    "moe-backend-refused",
    (
        *("MoE backend supports the", "does not support the deployment configuration"),
        *("MoE kernel does not support", "does not apply the SwiGLU clamp", "MoE. Expected one of"),
    ),
    r"No (?:\w{2,12} ){1,2}MoE backend supports the deployment configuration"  # all were refused
    r"|MoE (?:LoRA )?backend '?(?P<backend>[\w -]{1,60}?)'? "  # one was asked for by name
    r"does not support the deployment configuration"
    r"|Found (?P<variable>VLLM_USE_FLASHINFER_MOE_\w{3,5})=1, but no FlashInfer"  # or by a variable
    r"|FlashInfer-CUTLASS MoE kernel does not support current device"
    r"|requested moe_backend='\w{1,40}' does not apply the SwiGLU clamp"
    r"|moe_backend='\w{1,40}' is not supported for [\w ]{2,20} MoE\. Expected one of",
)
_VARIABLES = tuple(f"VLLM_USE_FLASHINFER_MOE_{kind}" for kind in ("FP4", "FP8", "FP16", "MXFP4_MXFP8", "MXFP4_BF16"))
# Matches: nvidia/Qwen3-30B-A3B-nvfp4
_QUANTISED_MOE = r"""(?x)
    (?: -A\d{1,2}B                          # active parameters
      | moe
      | deepseek-[vr]\d (?!.{0,9}distill)   # the distilled ones are dense
      | kimi-k
      | minimax-m
    )
    .{0,40}
    (?:nvfp4|fp8)
"""
# Matches: does not support the deployment configuration since kernel does not support current device.
_REASON = r"deployment configuration(?: since|:) (?P<reason>.{1,200}?)(?:\.(?: |$)|$)"


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _SIGNATURE)
    if seen is None:
        return _prediction(report) if may_predict(report) else None
    text = seen.message
    stated = re.search(_REASON, text)
    reason = stated["reason"] if stated else None
    advice = _remove_the_choice(report, seen.match["variable"]) if not seen.match[0].startswith("No ") else []
    if advice and re.search(r"(?i)fp4|fp8", text) and _has_flag(report) and "marlin" not in seen.match[0].lower():
        advice.append("Or try `--moe-backend marlin`, which runs on most GPUs, with 16-bit activations.")
    if not advice:
        advice = ["Run it again with `VLLM_LOGGING_LEVEL=DEBUG`, which prints why each backend was refused."]
        if report.setting("VLLM_BATCH_INVARIANT").switch:
            advice.append("Unset `VLLM_BATCH_INVARIANT`.")
        advice.append("Try the newest vLLM, or a checkpoint with another quantisation.")
    on_sm12x = any(gpu.capability and gpu.capability[0] == 12 for gpu in report.gpus_in_use) or "sm_12" in text
    if on_sm12x and vllm_release(report) == Version("0.15.0") and "TRTLLM" not in text:
        advice.insert(0, "Upgrade to vLLM 0.15.1 or later: only 0.15.0 refuses FlashInfer's CUTLASS kernels on SM12x.")
    return Assessment(
        seen=seen,
        details=[f"The reason given: {code(reason)}."] if reason else [],
        values={"backend": seen.match["backend"], "reason": reason},
        advice=advice,
    )


def _has_flag(report: Report) -> bool:
    version = parse_version(report.system.package("vllm").value)
    return version is None or version >= Version("0.17.0")


def _remove_the_choice(report: Report, variable: str | None) -> list[str]:
    """A backend is refused by name only where something asked for it."""
    given = [f"`{name}`" for name in _VARIABLES if name == variable or report.setting(name).switch]
    if MOE_BACKEND.read(report).value not in (None, "auto"):
        given.append("`--moe-backend`")
    unknown = "any `VLLM_USE_FLASHINFER_MOE_*` variable"
    if _has_flag(report):
        unknown = f"`--moe-backend` and {unknown}"
    return [f"Remove {' and '.join(given) or unknown}, so that vLLM picks a backend that fits."]


def _prediction(report: Report) -> Assessment | None:
    if (report.setting("moe_backend").value or "").lower() != "flashinfer_trtllm":
        return None
    release, gpus = vllm_release(report), report.gpus_in_use
    name = report.setting("model")
    if not (release and Version("0.17.0") <= release and gpus):
        return None
    if not all(gpu.capability and gpu.capability[0] != 10 for gpu in gpus):
        return None
    model = model_condition("The model has NVFP4 or FP8 experts", _QUANTISED_MOE, name)
    if model is None:
        return None
    return Assessment(
        conditions=[
            model,
            Condition.present("The MoE backend is `flashinfer_trtllm`", report.setting("moe_backend")),
            Condition("The GPU is not data-centre Blackwell", True, gpus[0].name, "reported", gpus[0].place),
        ],
        advice=_remove_the_choice(report, None),
        cautions=unless_changed_since(release),
    )


FAILURE = Failure(
    id="moe-backend-unsupported",
    title="No MoE kernel fits this GPU, quantisation or activation",
    cause="Each MoE backend covers some GPUs, quantisations and activations. The one that was asked for, or "
    "every one, lacks something that this deployment needs.",
    links=(
        "https://github.com/vllm-project/vllm/pull/33417",
        "https://github.com/vllm-project/vllm/pull/46492",
        "https://github.com/flashinfer-ai/flashinfer/issues/3732",
    ),
    assess=assess,
    signatures=(_SIGNATURE,),
    engines=("vllm",),
    predicts=True,
    depends_on=("gpus", "model", "quantization", *MOE_BACKEND.names, *_VARIABLES),
    scenario=Scenario("vllm", broken="0.15.0", fixed="0.15.1", contrast="release"),
)
