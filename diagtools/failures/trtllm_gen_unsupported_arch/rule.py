import re

from diagtools.rules import Assessment, Condition, Failure, Report, Sighting, Signature, sight
from diagtools.rules.backends import use_backend
from diagtools.rules.launch_flags import ATTENTION_BACKEND, USE_TRTLLM_ATTENTION

_SIGNATURE = Signature(
    "trtllm-gen-architecture", ("fmhaRunner.cuh",), r"fmhaRunner\.cuh:\d{1,5}\)?:? {1,3}Unsupported architecture"
)
_HAVE_KERNELS = ((10, 0), (10, 3), (10, 7))
_SGLANG_PREFILL = ("prefill_attention_backend", "attention_backend")


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _SIGNATURE)
    if seen is None:
        return _prediction(report)
    # The message itself proves that the GPU has no kernels, so the GPU counts only where the report names it.
    gpu = _gpu_condition(report)
    advice = _advice(report, seen)
    if gpu.holds is False:
        advice = ["Upgrade FlashInfer: this GPU is of the SM100 family, but newer than the installed kernels."]
    return Assessment(seen=seen, conditions=[gpu] if gpu.holds is not None else [], advice=advice)


def _gpu_condition(report: Report) -> Condition:
    question, gpus = "The GPU is not data-centre Blackwell", report.gpus_in_use
    answers = {gpu.capability not in _HAVE_KERNELS if gpu.capability else None for gpu in gpus}
    if answers not in ({True}, {False}):
        return Condition(question, None)
    return Condition(question, True in answers, gpus[0].name, gpus[0].fact("compute_capability").origin, gpus[0].place)


def _advice(report: Report, seen: Sighting | None) -> list[str]:
    files = " ".join(frame.file for frame in seen.frames) if seen else ""
    if sparse := re.search(r"/(?P<kind>[dn]sa)_backend\.py", files):
        flags = f"--{sparse['kind']}-prefill-backend tilelang --{sparse['kind']}-decode-backend tilelang"
        return [f"Try `{flags}`: sparse attention has backend flags of its own."]
    if report.engine == "sglang":
        return ["Use `--attention-backend flashinfer` or `--attention-backend triton`, and no `trtllm_*` backend."]
    if report.engine == "vllm":
        if "mla" in files:
            return [f"Leave the attention backend unset, or use {use_backend('TRITON_MLA', report)}."]
        return [
            f"Turn these kernels off: {USE_TRTLLM_ATTENTION.write('0', report, like='0.19.1')}.",
            f"Or use {use_backend('TRITON_ATTN', report)}.",
        ]
    return ["Choose another attention backend: in FlashInfer `fa2`, and in SGLang `--attention-backend flashinfer`."]


def _prediction(report: Report) -> Assessment | None:
    if report.engine != "sglang":
        return None
    backend = next((fact for fact in map(report.setting, _SGLANG_PREFILL) if fact.value not in (None, "None")), None)
    # On older GPUs SGLang refuses this backend with a message of its own; it lets SM12x through.
    if not (backend and backend.value == "trtllm_mla"):
        return None
    if {gpu.capability[0] if gpu.capability else None for gpu in report.gpus_in_use} != {12}:
        return None
    conditions = [_gpu_condition(report), Condition.present("Prefill uses the `trtllm_mla` backend", backend)]
    return Assessment(conditions=conditions, advice=_advice(report, None))


FAILURE = Failure(
    id="trtllm-gen-unsupported-arch",
    title="TRTLLM-gen attention was chosen on a GPU that it has no kernels for",
    cause="These kernels exist only for data-centre Blackwell (SM100, SM103, SM107). RTX PRO 6000, RTX 50 and "
    "GB10 are sold as Blackwell too, but are SM120 or SM121.",
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/3263",
        "https://github.com/sgl-project/sglang/issues/24633",
        "https://github.com/flashinfer-ai/flashinfer/issues/5290",
    ),
    assess=assess,
    signatures=(_SIGNATURE,),
    version_note="No FlashInfer release up to 0.7.8 has them for other GPUs.",
    predicts=True,
    risk_only=True,
    depends_on=("gpus", *ATTENTION_BACKEND.names, *USE_TRTLLM_ATTENTION.names),
    why_no_reproducer="the check is in compiled code that asks the GPU, and the reported path needs an SM120 card",
)
