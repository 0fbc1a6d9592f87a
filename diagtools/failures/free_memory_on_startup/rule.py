import math
import re

from packaging.version import Version

from diagtools.rules import Assessment, Condition, Failure, Report, Scenario, Sighting, Signature, sight
from diagtools.rules.memory import EXTENSIBLE_CACHE, gpus_of_launch, memory_share
from diagtools.rules.releases import vllm_release

_GIB = r"\d{1,5}(?:\.\d{1,4})?"
# Matches: Free memory on device cuda:0 (59.2/79.18 GiB) on startup is less than desired
_VLLM = Signature(
    "free-memory-on-startup",
    ("on startup is less than",),
    r"Free memory on device "
    r"(?:\w{1,8}(?::\d{1,3})? )?"  # the device's name
    rf"\((?P<free>{_GIB})/(?P<total>{_GIB}) GiB\)"
    r" on startup is less than",
)
_SGLANG = Signature(
    "free-memory-unbalanced", ("The memory capacity is unbalanced",), r"The memory capacity is unbalanced\. Some GPUs"
)
# Matches: min_per_gpu_memory=20.5401611328125, local_gpu_memory=78.1
_SGLANG_FIGURES = (
    rf"(?:min_per_gpu|pre_model_load)_memory=(?P<least>{_GIB})"
    r"\d{0,20}"  # further decimals
    rf", local_gpu_memory=(?P<most>{_GIB})"
)
_OWN_CONTEXT_GIB = 2.0  # about the most that vLLM's own CUDA context and NCCL hold when it looks
_DRIVER_MIB = 1024  # NVML counts the driver's reserve in the total, and CUDA does not


def assess(report: Report) -> Assessment | None:
    if seen := sight(report, _VLLM):
        return _in_vllm(report, seen)
    if seen := sight(report, _SGLANG):
        return _in_sglang(report, seen)
    return _prediction(report)


def _stop_the_holder(report: Report) -> str:
    where = "`nvidia-smi` on the host lists it" if report.platform in ("cuda", None) else "look on the host"
    return f"Stop the process that uses the memory, often a worker of an earlier run ({where}), or pick another GPU."


def _advice(report: Report, free: float, total: float) -> tuple[list[str], float | None]:
    share = math.floor(100 * max(0, free - 0.05) / total) / 100
    lower = f"Lower the share to `--gpu-memory-utilization {share:g}` or less."
    if total - free < _OWN_CONTEXT_GIB and share:
        return [lower, "Little is in use, and it may be vLLM's own CUDA context, or a desktop."], share
    if share < 0.05:
        return [_stop_the_holder(report)], None
    advice = [f"{lower} The model must then fit in {free:.1f} GiB.", _stop_the_holder(report)]
    if share < 0.5:
        advice.reverse()
    return advice, share


def _in_vllm(report: Report, seen: Sighting) -> Assessment | None:
    free, total = float(seen.match["free"]), float(seen.match["total"])
    if not 0 <= free <= total or not total:
        return None
    advice, share = _advice(report, free, total)
    if any("GB10" in gpu.name for gpu in report.gpus_in_use):
        advice.append("A GB10 shares its memory with the host, so every process there counts.")
    return Assessment(
        seen=seen,
        details=[f"{total - free:.2f} of {total:g} GiB was in use before the model was loaded."],
        values={"free_gib": free, "total_gib": total, "gpu_memory_utilization": share},
        advice=advice,
    )


def _in_sglang(report: Report, seen: Sighting) -> Assessment:
    details = ["SGLang wants every rank to have at least 90% of the free memory of any other."]
    least, most = None, None
    if found := re.search(_SGLANG_FIGURES, seen.message):
        least, most = float(found["least"]), float(found["most"])
        details.append(f"One had {least:.1f} GiB and another {most:.1f} GiB.")
    advice = [_stop_the_holder(report)]
    if len({gpu.name for gpu in report.gpus_in_use}) > 1:
        advice.insert(0, "The GPUs are of different models: pick ones of one size with `CUDA_VISIBLE_DEVICES`.")
    values = {"free_gib": least, "free_gib_elsewhere": most}
    return Assessment(seen=seen, details=details, values=values, advice=advice)


def _prediction(report: Report) -> Assessment | None:
    # A pasted reading may be of another moment, or show the engine's own memory.
    if not report.settings_are_whole:
        return None
    release, share = vllm_release(report), memory_share(report)
    if not (release and share and Version("0.9.2") <= release < Version(EXTENSIBLE_CACHE)):
        return None
    readings = []
    for gpu in gpus_of_launch(report):
        free = gpu.fact("memory_free_mib").number
        total = gpu.fact("memory_total_mib").number
        if free is not None and total and free < share * (total - _DRIVER_MIB):
            readings.append((free / total, free, total, gpu))
    if not readings:
        return None
    _, free, total, gpu = min(readings, key=lambda reading: reading[0])
    advice, lower = _advice(report, max(0, free / 1024 - _OWN_CONTEXT_GIB), total / 1024)
    question = f"GPU {gpu.index} has less free memory than the share of {share:g}"
    return Assessment(
        conditions=[Condition(question, True, f"{free:,} of {total:,} MiB", "measured", gpu.place)],
        values={
            "free_gib": round(free / 1024, 2),
            "total_gib": round(total / 1024, 2),
            "gpu_memory_utilization": lower,
        },
        advice=advice,
    )


FAILURE = Failure(
    id="free-memory-on-startup",
    title="Too much GPU memory is already in use at start-up",
    cause="The engine checks free memory before it loads the model. vLLM asks for a share of the GPU's total "
    "memory, not of what is free.",
    links=("https://github.com/vllm-project/vllm/issues/20305", "https://github.com/sgl-project/sglang/issues/1533"),
    assess=assess,
    signatures=(_VLLM, _SGLANG),
    any_platform=True,
    predicts=True,
    depends_on=("gpu_memory_utilization", "visible_gpus"),
    scenario=Scenario(
        "vllm", broken="0.27.0", broken_with={"share": 0.9}, fixed_with={"share": 0.74}, contrast="workaround"
    ),
)
