from packaging.version import Version

from diagtools.rules import Assessment, Condition, Failure, Report, Scenario, Signature, may_predict, sight
from diagtools.rules.backends import NONE_LEFT, REFUSALS, advise_triton, forced_backend, refused_for
from diagtools.rules.launch_flags import ATTENTION_BACKEND, USE_TRTLLM_ATTENTION
from diagtools.rules.models import model_condition, model_of
from diagtools.rules.releases import unless_changed_since, vllm_release

# Matches: FlashInfer backend currently does not support attention sinks
_SIGNATURE = Signature(
    "attention-sinks",
    (*REFUSALS, "Sinks are only supported in", "does not support attention sinks", "GptOssForCausalLM requires"),
    refused_for("(?:sink setting|attention sinks) not supported|sink not supported on compute capability < 9.0")
    + r"|Sinks are only supported in FlashAttention 3"
    r"|FlashInfer (?:backend currently|BatchDCPPrefillWrapper) does not support attention sinks"
    r"|GptOssForCausalLM requires one of \[",
)
# By the GPU's major compute capability, the first vLLM whose FlashInfer backend takes sinks there.
_FLASHINFER_FROM = {9: "0.30.0", 12: "0.28.0"}


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _SIGNATURE)
    if seen is None:
        return _prediction(report) if may_predict(report) else None
    if "GptOssForCausalLM requires" in seen.match[0]:
        advice = ["Leave `--attention-backend` unset, or use `--attention-backend triton`."]
    elif NONE_LEFT in seen.message:
        advice = [
            "No backend takes sinks together with the other settings in the message. Drop `--kv-cache-dtype` and "
            "`--block-size` if you pass them; otherwise it needs another release or GPU."
        ]
    else:
        advice = _advice(report, "FLASHINFER" if "flashinfer" in seen.message.lower() else None)
    return Assessment(seen=seen, advice=advice)


def _major(report: Report) -> int | None:
    majors = {gpu.capability[0] if gpu.capability else None for gpu in report.gpus_in_use}
    return majors.pop() if len(majors) == 1 else None


def _advice(report: Report, backend: str | None) -> list[str]:
    advice = [advise_triton(report, takes="sinks")]
    if backend != "FLASHINFER":
        return advice
    major, release = _major(report), vllm_release(report)
    first = _FLASHINFER_FROM.get(major or 0)
    if first and release and release < Version(first):
        advice.append(f"On this GPU, vLLM's FlashInfer backend accepts sinks from {first}.")
    elif USE_TRTLLM_ATTENTION.read(report).switch is False and major != 8:
        turned_off = USE_TRTLLM_ATTENTION.write("0", report, like="0.19.1")
        advice.insert(0, f"Remove {turned_off}: FlashInfer's sinks need the TRTLLM kernels.")
    elif major == 10:
        advice.append("FlashInfer's sinks need its TRTLLM kernels: install `flashinfer-cubin` if the host is offline.")
    return advice


def _prediction(report: Report) -> Assessment | None:
    model = model_condition("The model is gpt-oss, which has attention sinks", r"gpt-?_?oss", model_of(report))
    if model is None:
        return None
    backend, major = forced_backend(report), _major(report)
    release = vllm_release(report)
    if release is None or release < Version("0.11.1"):
        return None  # we have not run the check of older releases
    late = backend.value == "FLASHINFER" and release < Version(_FLASHINFER_FROM.get(major or 0, "0"))
    if not (late or (major == 8 and backend.value in ("FLASHINFER", "FLASH_ATTN"))):
        return None
    lacks_sinks = Condition.present(f"The chosen backend has no sinks on this GPU in vLLM {release}", backend)
    return Assessment([model, lacks_sinks], _advice(report, backend.value), cautions=unless_changed_since(release))


FAILURE = Failure(
    id="attention-sinks-unsupported",
    title="The model has attention sinks, and the backend does not take them",
    cause="Models such as gpt-oss add a learned sink to each head's softmax. FlashAttention and FlashInfer have "
    "kernels for that on some GPUs only.",
    links=(
        "https://github.com/vllm-project/vllm/issues/40153",
        "https://github.com/vllm-project/vllm/issues/22331",
        "https://github.com/flashinfer-ai/flashinfer/issues/4070",
    ),
    assess=assess,
    signatures=(_SIGNATURE,),
    predicts=True,
    depends_on=("gpus", "model", *ATTENTION_BACKEND.names, *USE_TRTLLM_ATTENTION.names),
    scenario=Scenario(
        "vllm",
        broken="0.19.1",
        broken_with={"backend": "FLASHINFER"},
        fixed_with={"backend": "TRITON_ATTN"},
        contrast="workaround",
    ),
)
