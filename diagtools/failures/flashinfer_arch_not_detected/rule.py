from diagtools.rules import (
    UNKNOWN,
    Assessment,
    Condition,
    Fact,
    Failure,
    Report,
    Scenario,
    Sighting,
    Signature,
    all_hold,
    code,
    gpu_condition,
    holding,
    may_predict,
    sight,
)
from diagtools.rules.cuda_versions import Cuda, cuda_of
from diagtools.rules.installation import sampler_advice, sampler_condition
from diagtools.rules.releases import released_between, version_fact

# Matches: FlashInfer requires GPUs with sm75 or higher. Detected TARGET_CUDA_ARCHS=[].
REFUSAL = Signature(
    "flashinfer-needs-sm75",
    ("FlashInfer requires",),
    r"FlashInfer requires "
    r"(?:GPUs with sm75 or higher"
    r"(?:\. Detected TARGET_CUDA_ARCHS=\[(?P<found>\(?))?"  # `found` is empty if the list is
    r"|(?P<old>sm75\+))",  # the older wording
)
OLD_TOOLKIT = Signature(
    "flashinfer-sm12-toolkit", ("requires CUDA >= 12.",), r"SM 12(?:\.x|0|\.1\+) requires CUDA >= (?P<needed>12\.\d)\b"
)
_ARCH_LIST = "FLASHINFER_CUDA_ARCH_LIST"


def assess(report: Report) -> Assessment | None:
    refusal = sight(report, REFUSAL)
    # Alone, the warning is harmless: the engine may never ask FlashInfer for a kernel.
    warning = sight(report, OLD_TOOLKIT, behind="FlashInfer requires GPUs|No supported CUDA architectures found")
    if refusal is None and not (warning and warning.error):
        return _predict(report) if may_predict(report) else None
    seen = refusal or warning
    capability = _capability(report)
    if capability and capability < (7, 5):
        return None
    if warning:
        needed = cuda_of(warning.match["needed"]) or Cuda(12, 9)
        quotes = [warning.quote] if refusal and warning.quote else []
        conditions = holding(_toolkit_condition(report, needed))
        return Assessment(conditions, _newer_toolkit(report, seen, needed), seen, quotes=quotes, values=_values(needed))
    assert refusal
    return _without_the_warning(report, refusal, capability)


def _without_the_warning(report: Report, seen: Sighting, capability: tuple[int, int] | None) -> Assessment | None:
    if seen.match["found"] and not (capability and report.setting(_ARCH_LIST).value):
        return None  # it did find a GPU, and that one is too old
    name = report.gpus_in_use[0].name if capability else None
    is_newer = Condition("The GPU is SM 7.5 or newer", True if capability else None, name)
    conditions = holding(is_newer) if seen.match["found"] == "" else [is_newer]
    needed = _needed(report)
    if needed and (too_old := _toolkit_condition(report, needed)).holds is not False:
        advice = _newer_toolkit(report, seen, needed)
        return Assessment([*conditions, *holding(too_old)], advice, seen, values=_values(needed))
    variable = "TORCH_CUDA_ARCH_LIST" if seen.match["old"] else _ARCH_LIST
    own = "{}.{}".format(*capability) if capability else None
    advice = [f"Set `{variable}={own}`." if own else f"Set `{variable}` to the GPU's compute capability alone."]
    if given := report.setting(variable).value:
        advice[0] += f" It is now {code(given, 60)}."
    elif not seen.match["old"]:
        advice = [
            "Look above the error for `Failed to get device capability`, which gives the reason. On an RTX 50, "
            "RTX PRO or GB10, point `CUDA_HOME` at CUDA 12.9 or later.",
            "Check that this process sees a GPU, at the time when it imports FlashInfer.",
            *advice,
        ]
    return Assessment(conditions, advice, seen, values=_values(None))


def _predict(report: Report) -> Assessment | None:
    needed = _needed(report)
    checks = released_between(version_fact(report, "flashinfer-python"), "0.6.7") if needed else False
    if not (needed and checks) or report.setting(_ARCH_LIST).value:
        return None
    conditions = [
        gpu_condition(report, "The GPU is of the SM120 family", 12),
        _toolkit_condition(report, needed),
        sampler_condition(report, before="0.31.0"),
    ]
    if not all_hold(conditions):
        return None
    return Assessment(conditions, _newer_toolkit(report, None, needed), values=_values(needed))


def _capability(report: Report) -> tuple[int, int] | None:
    """Return the highest compute capability in use, since FlashInfer accepts the machine if any one GPU passes."""
    known = [gpu.capability for gpu in report.gpus_in_use if gpu.capability]
    return max(known) if known else None


def _needed(report: Report) -> Cuda | None:
    capability = _capability(report)
    if capability is None or capability[0] != 12:
        return None
    lenient = capability == (12, 0) and released_between(version_fact(report, "flashinfer-python"), "0.7.1")
    return Cuda(12, 8 if lenient else 9)


def _toolkit(report: Report) -> Fact:
    """The version that FlashInfer goes by: its nvcc's, or torch's where there is none."""
    system = report.system
    if system.from_our_collector:
        nvcc = system.fact("flashinfer_nvcc")
        return system.torch_cuda if nvcc.gap == "absent" else nvcc
    # vLLM's dump names the nvcc on PATH, which these variables overrule. SGLang's names the one in CUDA_HOME.
    overruled = any(report.setting(name).value for name in ("CUDA_HOME", "CUDA_PATH"))
    return UNKNOWN if overruled and report.engine != "sglang" else system.nvcc


def _toolkit_condition(report: Report, needed: Cuda) -> Condition:
    def is_older(printed: str) -> bool | None:
        found = cuda_of(printed)
        return found < needed if found else None

    return Condition.on(f"The CUDA toolkit is older than {needed}", _toolkit(report), is_older)


def _newer_toolkit(report: Report, seen: Sighting | None, needed: Cuda) -> list[str]:
    return [
        f"Point `CUDA_HOME` at a CUDA toolkit of {needed} or later. What matters is its nvcc, not torch's CUDA.",
        *sampler_advice(report, seen),
    ]


def _values(needed: Cuda | None) -> dict[str, str | None]:
    return {"needs_toolkit": str(needed) if needed else None}


FAILURE = Failure(
    id="flashinfer-arch-not-detected",
    title='FlashInfer "requires sm75" on a GPU that is newer',
    cause="FlashInfer failed to work out which GPU to compile for, only logged that, and later blames the GPU's age.",
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/3675",
        "https://github.com/vllm-project/vllm/issues/50705",
        "https://github.com/flashinfer-ai/flashinfer/issues/3493",
    ),
    assess=assess,
    predicts=True,
    signatures=(REFUSAL, OLD_TOOLKIT),
    version_note="FlashInfer checks the toolkit from 0.6.7. From vLLM 0.31.0 the sampler falls back.",
    scenario=Scenario(
        "flashinfer-python",
        "0.6.13",
        broken_with={"toolkit": "12.8"},
        fixed_with={"toolkit": "12.9"},
        contrast="workaround",
    ),
    depends_on=("gpus", "nvcc", "flashinfer_nvcc", "CUDA_HOME", _ARCH_LIST, "VLLM_USE_FLASHINFER_SAMPLER"),
)
