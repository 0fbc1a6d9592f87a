import re

from diagtools.rules import Assessment, Failure, GpuScenario, Report, Sighting, Signature, sight
from diagtools.rules.releases import is_before

# Matches: batch_decode.cu:63: Unsupported group_size: 7
_GROUP_SIZE = Signature(
    "decode-group-size",
    ("Unsupported group_size: ", "failed to dispatch group_size", "Wrapper for group size"),
    r"(?:Unsupported group_size:"
    r"|failed to dispatch group_size"  # older FlashInfer
    r"|BatchDecodeWithPagedKVCacheWrapper for group size)"
    r" (?P<size>\d{1,4})\b",
)
_FLASHINFER = r"(?i)flashinfer|(?:batch|single)_?decode|decode\.cuh"
_ADDED_BY = {6: "0.6.18", 16: "0.7.8"}


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _GROUP_SIZE)
    if seen is None or not _is_flashinfers(seen):
        return None
    size = int(seen.match["size"])
    advice = ["Pass `use_tensor_cores=True` to FlashInfer's decode wrapper: those kernels take any ratio."]
    if report.engine == "sglang":
        advice.insert(0, "Set `SGLANG_FLASHINFER_USE_TENSOR_CORE=true`.")
    elif report.engine == "vllm" and is_before(report, "vllm", "0.10.2") is not False:
        advice = ["Set `VLLM_FLASHINFER_FORCE_TENSOR_CORES=1`, or upgrade: vLLM 0.10.2 always uses tensor cores."]
    if size in _ADDED_BY and is_before(report, "flashinfer-python", _ADDED_BY[size]) is not False:
        advice.append(f"FlashInfer {_ADDED_BY[size]} has a kernel for {size}.")
    return Assessment(
        seen=seen,
        details=[f"This model has {size} query heads for each KV head."],
        advice=advice,
        values={"group_size": size},
    )


def _is_flashinfers(seen: Sighting) -> bool:
    """Weight quantisation has a `group_size` too."""
    files = [frame.file for frame in seen.frames[-3:]]
    return any(re.search(_FLASHINFER, text) for text in (seen.match.string, *files)) or "dispatch" in seen.match[0]


FAILURE = Failure(
    id="decode-group-size",
    title="FlashInfer's decode kernel lacks this ratio of query to KV heads",
    cause="Without tensor cores, FlashInfer's decode is compiled for a few ratios only: 1, 2, 3, 4 and 8.",
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/996",
        "https://github.com/vllm-project/vllm/issues/10154",
    ),
    assess=assess,
    signatures=(_GROUP_SIZE,),
    version_note="FlashInfer 0.6.18 adds 6, and 0.7.8 has 16 too. Neither has 5 or 7.",
    gpu_scenario=GpuScenario(
        "flashinfer-python",
        "0.6.13",
        broken_with={"use_tensor_cores": False},
        fixed_with={"use_tensor_cores": True},
        oldest_gpu=(8, 0),
        contrast="workaround",
    ),
)
