from diagtools.rules import Assessment, Condition, Fact, Failure, Report, Sighting, Signature, may_predict, sight
from diagtools.rules.cuda_versions import (
    NO_GPU_FOUND,
    Cuda,
    builds_for_cuda,
    compatibility_advice,
    compatibility_setting,
    cuda_of,
    driver_cuda,
    is_past_the_table,
    oldest_driver,
    torch_cuda,
)
from diagtools.rules.installation import sight_import
from diagtools.rules.releases import engine_of

TOO_OLD = Signature(
    "driver-too-old",
    ("on your system is too old",),
    r"NVIDIA driver on your system is too old(?: \(found version (?P<level>\d{4,5})\))?",
)
INSUFFICIENT = Signature(
    "driver-insufficient",
    ("driver version is insufficient",),
    r"CUDA driver version is insufficient for CUDA runtime version",
)
# The driver has had this function since CUDA 12.0.
NO_TENSOR_MAP = Signature(
    "driver-lacks-tensor-map", ("cuTensorMapEncodeTiled",), r"undefined symbol: cuTensorMapEncodeTiled\b"
)
_NEWEST_MAJOR = 13


def assess(report: Report) -> Assessment | None:
    if seen := sight(report, TOO_OLD, behind=NO_GPU_FOUND):
        return _reported_by_torch(report, seen)
    if seen := sight(report, INSUFFICIENT, behind=NO_GPU_FOUND):
        return _reported_by_the_runtime(report, seen)
    if seen := sight_import(report, NO_TENSOR_MAP):
        return _compared(report, seen, 12)
    built_for = torch_cuda(report)
    # With the compatibility libraries, an old driver runs a newer CUDA.
    works = report.system.fact("cuda_available").switch or compatibility_setting(report).value
    if built_for is None or works or not may_predict(report):
        return None
    predicted = _compared(report, None, built_for.major)
    return predicted if predicted and predicted.conditions[0].holds else None


def _reported_by_torch(report: Report, seen: Sighting) -> Assessment:
    """The number is a CUDA version, not the driver's own: 12080 is 12.8."""
    number = int(seen.match["level"] or 0)
    built_for = torch_cuda(report)
    level = Cuda(number // 1000, number % 1000 // 10) if number else cuda_of(driver_cuda(report).value)
    major = built_for.major if built_for else None
    # Within a major version any driver works, so torch must be built for a later one.
    if level and level.major >= 11 and (major is None or major <= level.major):
        major = level.major + 1
    details = [f"`{number}` means that the driver supports up to CUDA {level}."] if number else []
    return _assessment(report, seen, [], level, major, details)


def _reported_by_the_runtime(report: Report, seen: Sighting) -> Assessment | None:
    """Any library's runtime may say so, not only torch's; and it says the same where there is no driver at all."""
    level, built_for = cuda_of(driver_cuda(report).value), torch_cuda(report)
    if report.system.gpus == () and level is None:
        return None
    if level is None and report.system.driver.value:
        return None
    if level is None:
        return _compared(report, seen, built_for.major if built_for else None)
    if built_for and built_for.major > level.major:
        return _compared(report, seen, built_for.major)
    if level.major >= _NEWEST_MAJOR:
        return None
    major = level.major + 1
    unknown = Condition(f"Some library is built for CUDA {major}", None, note="torch does not show it")
    return _assessment(report, seen, [unknown], level, major, [])


def _compared(report: Report, seen: Sighting | None, major: int | None) -> Assessment | None:
    stated = driver_cuda(report)
    level = cuda_of(stated.value)
    if level and major and level.major >= major:
        return None
    if major and oldest_driver(major) and is_past_the_table(report.system.driver.value):
        return None
    shown = Fact(f"up to CUDA {level}", stated.place, stated.origin, stated.note) if level else stated
    question = f"The driver is older than CUDA {major}" if major else "The driver is older than this CUDA"
    return _assessment(report, seen, [Condition.present(question, shown)], level, major, [])


def _assessment(
    report: Report,
    seen: Sighting | None,
    conditions: list[Condition],
    level: Cuda | None,
    major: int | None,
    details: list[str],
) -> Assessment:
    engine, built_for = engine_of(report), torch_cuda(report)
    needed = oldest_driver(major) if major else None
    advice = [
        f"Upgrade the host's NVIDIA driver to {needed} or later, which CUDA {major} needs."
        if needed
        else "Upgrade the host's NVIDIA driver: CUDA 12 needs 525 or later, and CUDA 13 needs 580."
    ]
    if level and level.major >= 11:
        releases = builds_for_cuda(engine, level.major)
        advice.append(f"Or install builds of torch and {engine} for CUDA {level.major}.{releases}")
    advice += compatibility_advice(report, built_for if built_for and built_for.major == major else None)
    no_driver = "CUDA says the same where it finds no driver, as in a container started without the GPUs."
    return Assessment(
        seen=seen,
        conditions=conditions,
        details=details,
        advice=advice,
        cautions=[no_driver] if level is None and seen and "insufficient" in seen.match[0] else [],
        values={"driver_cuda": str(level) if level else None, "needs_cuda": major, "needs_driver": needed},
    )


FAILURE = Failure(
    id="driver-too-old",
    title="The NVIDIA driver is older than the CUDA in use",
    cause="Each major version of CUDA needs a driver of its own generation, and a container uses the host's driver.",
    links=(
        "https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html",
        "https://github.com/vllm-project/vllm/issues/11623",
        "https://docs.vllm.ai/en/latest/usage/troubleshooting/",
    ),
    assess=assess,
    predicts=True,
    signatures=(TOO_OLD, INSUFFICIENT, NO_TENSOR_MAP),
    version_note="No release fixes it. vLLM's default wheel is for CUDA 13 from 0.20.0.",
    why_no_reproducer="it needs a GPU with an old driver",
    depends_on=("driver", "driver_cuda", "torch_cuda", "VLLM_ENABLE_CUDA_COMPATIBILITY"),
    covers=("torch-sees-no-gpu",),
)
