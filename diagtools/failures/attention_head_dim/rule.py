import re

from packaging.version import Version

from diagtools.rules import Assessment, Condition, Failure, Report, Scenario, Sighting, Signature, may_predict, sight
from diagtools.rules.backends import NONE_LEFT, REFUSALS, advise_triton, forced_backend, refused_for, use_backend
from diagtools.rules.launch_flags import ATTENTION_BACKEND
from diagtools.rules.models import model_condition, model_of
from diagtools.rules.releases import release_of, version_fact, vllm_release

# Matches: Head size 80 is not supported by FlashAttention. Supported head sizes are: [32, 64].
_BY_VLLM = Signature(
    "head-size-refused",
    (*REFUSALS, "Supported head sizes are", "Head sizes need to be", "are supported for head_dim"),
    refused_for("head_size not supported")
    + r"|Head size \d{1,5} is not supported by \w{1,60}\. ?"  # the backend's name
    r"(?:Supported head sizes are|Head sizes need to be)"
    r"|Only \[[\d, ]{1,60}\] are supported for head_dim",  # a list of sizes
)
# Matches: Invalid configuration : NUM_MMA_Q=1 NUM_MMA_D_QK=32 NUM_MMA_D_VO=32
_BY_KERNEL = Signature(
    "head-size-kernel",
    (
        *("Invalid configuration : ", "Invalid configuration: ", "Unsupported head_dim: ", "Unsupported max_mma_kv"),
        *("Invalid head_dim: ", "forward only supports head dimension", "(head_dim, head_dim_v)=("),
    ),
    r"Invalid configuration ?: (?:NUM_MMA_Q|num_frags_x)=\d{1,3} "  # FlashInfer, in two spellings
    r"(?:NUM_MMA_D(?:_QK)?|num_frags_y)=(?P<tiles>\d{1,3})"  # the head size divided by 16
    r"|Unsupported head_dim: \d"
    r"|Unsupported max_mma_kv: 0"
    r"|Invalid head_dim: \d{1,5}, must be divisible by 16"
    r"|FlashAttention forward only supports head dimension at most \d"
    r"|\(head_dim, head_dim_v\)=\(\d{1,5}, \d{1,5}\) is not supported on SM",
)
# Matches: AttentionSelectorConfig(head_size=72, dtype=torch.bfloat16)
_SIZE = r"(?:head_size[=:] ?|Head size |head_dim: |head_dim_v\)=\(|received )(?P<size>\d{1,5})\b"
_MLA_SIZE = 576
_TAKES_512_FROM = {"FLASHINFER": "0.22.0", "FLASH_ATTN": "0.20.0"}


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _BY_VLLM) or _in_a_kernel(report)
    if seen is None:
        return _prediction(report) if may_predict(report) else None
    tiles, size = seen.match.groupdict().get("tiles"), None
    if tiles:
        size = 16 * int(tiles)
    elif stated := re.search(_SIZE, seen.message):
        size = int(stated["size"])
    if tiles and size in (64, 128):
        return None  # every release has these sizes, so something else made the configuration invalid
    return Assessment(
        seen=seen,
        details=[f"The head size is {size}."] if size else [],
        values={"head_size": size},
        advice=_advice(report, size, seen.message),
    )


def _in_a_kernel(report: Report) -> Sighting | None:
    seen = sight(report, _BY_KERNEL)
    if seen and seen.match[0].startswith("Unsupported head_dim"):
        # Rotary and norm kernels use the same words, and so do other libraries.
        frames = seen.frames[-3:]
        context = " ".join([seen.message, *(frame.file for frame in frames)])
        if not re.search("flashinfer|Error in function", context) or re.search("(?i)rotary|rope|pos_enc", context):
            return None
    return seen


def _advice(report: Report, size: int | None, message: str) -> list[str]:
    if NONE_LEFT in message:
        return [
            "No backend takes this head size together with the other settings in the message. Drop "
            "`--kv-cache-dtype` and `--block-size` if you pass them; otherwise it needs another release or GPU."
        ]
    is_mla = size == _MLA_SIZE or "'MLA not supported'" in message
    if report.engine == "sglang":
        advice = ["Use `--attention-backend triton`."]
    elif report.engine is None and not _BY_VLLM.search(message):
        advice = [
            "A head size of 576 means MLA: use FlashInfer's `BatchMLAPagedAttentionWrapper`."
            if is_mla
            else "Use a Triton backend: `--attention-backend TRITON_ATTN` in vLLM, or `triton` in SGLang."
        ]
    elif is_mla or re.search(r"_MLA\b|by \w{0,40}MLA", message):
        advice = ["Leave the attention backend unset: a model with MLA and one without need different backends."]
    else:
        advice = [_other_backend(report, size)]
    flashinfer = release_of(version_fact(report, "flashinfer-python").value)
    if size == 512 and "NUM_MMA" in message and flashinfer and flashinfer < Version("0.6.15"):
        advice.append("FlashInfer 0.6.15 adds head size 512, for a 16-bit KV cache on Ampere or newer.")
    return advice


def _other_backend(report: Report, size: int | None) -> str:
    release = vllm_release(report)
    if release and release < Version("0.9.2"):
        return "Upgrade vLLM: from 0.11.0 its Triton backend takes any head size of 32 or more."
    if (size or 32) < 32 or (release and release < Version("0.11.0")):
        return f"Use {use_backend('FLEX_ATTENTION', report)}, which takes any head size."
    return advise_triton(report, takes="any head size of 32 or more")


def _prediction(report: Report) -> Assessment | None:
    model = model_condition("The model is Gemma 4, which has heads of 512", r"gemma-?4(?![\db])", model_of(report))
    if model is None:
        return None
    backend, release = forced_backend(report), vllm_release(report)
    if not (release and Version("0.19.0") <= release < Version(_TAKES_512_FROM.get(backend.value or "", "0"))):
        return None
    return Assessment(
        conditions=[
            model,
            Condition.present(f"The chosen backend takes head sizes up to 256 in vLLM {release}", backend),
        ],
        values={"head_size": 512},
        advice=[_other_backend(report, 512)],
    )


FAILURE = Failure(
    id="attention-head-dim",
    title="The attention backend has no kernel for the model's head size",
    cause="FlashInfer and FlashAttention build their kernels for a few head sizes, and the backend in use has "
    "none for this model's.",
    links=(
        "https://github.com/vllm-project/vllm/issues/40677",
        "https://github.com/flashinfer-ai/flashinfer/issues/1048",
        "https://github.com/flashinfer-ai/flashinfer/issues/4546",
    ),
    assess=assess,
    signatures=(_BY_VLLM, _BY_KERNEL),
    predicts=True,
    depends_on=("model", "flashinfer-python", *ATTENTION_BACKEND.names),
    scenario=Scenario(
        "vllm",
        broken="0.19.1",
        broken_with={"backend": "FLASHINFER"},
        fixed_with={"backend": "TRITON_ATTN"},
        contrast="workaround",
    ),
)
