import re

from diagtools.rules import Affected, Assessment, Condition, Fact, Failure, Report, Signature, gpu_condition
from diagtools.rules.launch_flags import MOE_BACKEND
from diagtools.rules.releases import pinned_flashinfer, release_of, released_between

_FLASHINFER = Affected("flashinfer-python", first="0.6.7", fixed="0.6.8")
# DeepSeek's own checkpoints are block FP8. A distilled or requantised one has more words in its name.
# Matches: deepseek-ai/DeepSeek-R1-0528
_MODEL = r"(?i)(?:^|/)DeepSeek-(?:R1|V3(?:\.[12])?)(?:-(?:\d{4}|Base|Exp|Terminus))?/?$"
# Matches: Using FLASHINFER_TRTLLM Fp8 MoE backend out of potential backends: ['AITER']
_CHOSEN = Signature(
    "routing-bias-float32-backend", (" Fp8 MoE backend out of",), r"^Using (?P<name>\w{1,40}) Fp8 MoE backend out of"
)
# Each of these can steer vLLM to other kernels, or make it route the tokens itself.
_CHOICES = ("VLLM_USE_FLASHINFER_MOE_FP8", "VLLM_USE_DEEP_GEMM", "VLLM_MOE_USE_DEEP_GEMM")
_FEATURES = ("enable_lora", "enable_eplb")


def assess(report: Report) -> Assessment | None:
    model = report.setting("model")
    # No release of vLLM pins this FlashInfer, so it is in question only where the report names it.
    if not _FLASHINFER.may_include(report.system.package("flashinfer-python").value):
        return None
    if not re.search(_MODEL, model.value or ""):
        return None
    vllm = report.system.package("vllm")
    pin = pinned_flashinfer(vllm.value)
    advice = [f"Install the FlashInfer that this vLLM pins, {pin}." if pin else "Upgrade to FlashInfer 0.6.8 or later."]
    advice.append(f"To keep both builds, use other MoE kernels: {MOE_BACKEND.write('triton', report, like='0.19.1')}.")
    return Assessment(
        conditions=[
            Condition.present("The model is DeepSeek V3 or R1 in FP8", model),
            gpu_condition(report, "The GPU is data-centre Blackwell", 10),
            Condition.on("TRTLLM routes the tokens", _router(report), lambda name: name == "flashinfer_trtllm"),
            Condition.on("This vLLM passes the bias as float32", vllm, _passes_float32),
        ],
        advice=advice,
    )


def _passes_float32(version: str) -> bool | None:
    """vLLM 0.20 casts the bias to bfloat16. Later releases count on FlashInfer's fix, and drop the cast again."""
    if release_of(version) is None:
        return None
    vllm = Fact(version)
    return released_between(vllm, "0.17.1", "0.20.0") or released_between(vllm, "0.21.0")


def _router(report: Report) -> Fact:
    """The MoE backend, or an unknown fact if a setting may have taken the routing away from it."""
    all2all = report.setting("all2all_backend").value
    if all2all not in (None, "allgather_reducescatter") or any(report.setting(name).switch for name in _FEATURES):
        return Fact(None, note="with these settings vLLM may route the tokens itself")
    for quote in report.quoted(_CHOSEN.name)[-1:]:
        if chosen := _CHOSEN.search(quote.text):
            return Fact(chosen["name"].lower(), quote.place)
    asked = MOE_BACKEND.read(report)
    if asked.value not in (None, "auto"):
        return asked
    if report.shows_launch and not any(report.setting(name).value for name in _CHOICES):
        return Fact("flashinfer_trtllm", origin="default", note="vLLM's first choice on Blackwell")
    return Fact(None)


FAILURE = Failure(
    id="routing-bias-float32",
    title="FlashInfer reads a float32 routing bias as bfloat16, silently",
    cause="In FlashInfer 0.6.7 the routing kernel of the TRTLLM MoE takes every bias for bfloat16. "
    "It misreads DeepSeek's float32 one, and sends the tokens to the wrong experts.",
    affected=(_FLASHINFER,),
    links=("https://github.com/vllm-project/vllm/pull/38989", "https://github.com/flashinfer-ai/flashinfer/pull/2803"),
    assess=assess,
    signatures=(_CHOSEN,),
    predicts=True,
    is_silent=True,
    engines=("vllm",),
    depends_on=("gpus", "model", "all2all_backend", *MOE_BACKEND.names, *_CHOICES, *_FEATURES),
    why_no_reproducer="the bias is misread inside a kernel that needs Blackwell",
)
