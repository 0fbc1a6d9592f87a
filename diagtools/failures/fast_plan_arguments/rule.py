from diagtools.rules import Affected, Assessment, Failure, GpuScenario, Report, Scenario, Sighting, Signature, sight
from diagtools.rules.releases import is_before, pinned_flashinfer, released_between

# Matches: Mismatched number of arguments when calling: `plan(0: DLTensor*) -> Array<int>`. Expected 19 but got 18
_MISMATCH = Signature(
    "fast-plan-arguments",
    ("Mismatched number of arguments",),
    r"Mismatched number of arguments when calling: `?plan\("
    r"(?:.{0,900}?Expected (?P<expected>\d{1,3}) but got (?P<got>\d{1,3})\b)?",  # a paste may cut this off
)
# Matches: copy_(): argument 'non_blocking' must be bool, not NoneType
_SHIFTED = Signature(
    "fast-plan-arguments-shifted", ("'non_blocking' must be bool",), r"'non_blocking' must be bool, not NoneType"
)
_SHORTCUT = "fast_plan_decode"


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _MISMATCH)
    if seen and _is_vllms_own_call(seen):
        return _wrong_count(report, seen)
    seen = sight(report, _SHIFTED)
    if seen and _is_in_the_first_plan(seen):
        detail = "FlashInfer 0.6.0 added `o_data_type` to `plan`, so vLLM's later arguments land one place off."
        return Assessment(seen=seen, details=[detail], advice=_advice(report))
    return None


def _is_vllms_own_call(seen: Sighting) -> bool:
    """From FlashInfer's own Python the same words mean stale compiled kernels, which is another failure."""
    if "Error in tensor core plan: Mismatched" in seen.match.string:
        return True
    in_python = [frame for frame in seen.frames if frame.file.endswith(".py")]
    return bool(in_python) and in_python[-1].function == _SHORTCUT


def _is_in_the_first_plan(seen: Sighting) -> bool:
    frames = seen.frames
    return any(frame.function == _SHORTCUT for frame in frames) and frames[-1].file == "flashinfer/decode.py"


def _wrong_count(report: Report, seen: Sighting) -> Assessment:
    advice = _advice(report)
    # With a later FlashInfer the first plan may drop `sm_scale` silently, so the shortcut is not all that is wrong.
    if is_before(report, "flashinfer-python", "0.6.0"):
        advice.append("To keep both builds, pass `--enforce-eager`: only CUDA graphs take the shortcut.")
    if seen.match["expected"] is None:
        return Assessment(seen=seen, advice=advice)
    expected, got = int(seen.match["expected"]), int(seen.match["got"])
    return Assessment(
        seen=seen,
        details=[f"FlashInfer's planner takes {expected} arguments, and vLLM passed {got}."],
        advice=advice,
        values={"expected": expected, "got": got},
    )


def _advice(report: Report) -> list[str]:
    vllm = report.system.package("vllm")
    if pin := pinned_flashinfer(vllm.value):
        install = f"Install the FlashInfer that this vLLM was made for: `pip install flashinfer-python=={pin}`."
    elif released_between(vllm, "0.10.1", "0.11.1"):
        install = "Install a FlashInfer from before the planner changed: `pip install 'flashinfer-python<0.4'`."
    else:
        install = "Install the FlashInfer that your vLLM's requirements name."
    return [
        f"{install} Any `flashinfer-cubin` or `flashinfer-jit-cache` must have the same version.",
        "Or upgrade to vLLM 0.17.0 or later, which leaves the call to FlashInfer.",
    ]


FAILURE = Failure(
    id="fast-plan-arguments",
    title="vLLM calls FlashInfer's decode planner with another release's arguments",
    cause="For CUDA graphs vLLM calls FlashInfer's compiled planner itself, with a fixed list of arguments. "
    "The installed FlashInfer takes another list than the one that this vLLM was made for.",
    affected=(Affected("vllm", first="0.10.1", fixed="0.17.0"),),
    links=("https://github.com/vllm-project/vllm/pull/29426", "https://github.com/vllm-project/vllm/pull/34687"),
    assess=assess,
    signatures=(_MISMATCH, _SHIFTED),
    engines=("vllm",),
    # No release before the fix was made for this FlashInfer, so a sweep with it shows the whole range.
    scenario=Scenario(
        "vllm", broken="0.14.1", fixed="0.17.0", companions={"flashinfer-python": "0.6.18"}, contrast="release"
    ),
    # This FlashInfer's kernel is the one that `decode-group-size` compiles too.
    gpu_scenario=GpuScenario(
        "vllm",
        broken="0.11.0",
        fixed="0.17.0",
        companions={"flashinfer-python": "0.6.13"},
        oldest_gpu=(8, 0),
        contrast="release",
    ),
)
