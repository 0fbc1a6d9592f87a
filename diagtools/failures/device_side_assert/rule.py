import re

from diagtools.rules import Assessment, Failure, GpuScenario, Report, Signature, code, sight
from diagtools.rules.launch_flags import rerun_to_locate, whose_frame

# Not "device-side assertions", which torch's hint under every CUDA error mentions.
_TRIGGERED = Signature(
    "device-side-assert",
    ("device-side assert triggered", "cudaErrorAssert"),
    r"(?<!HIP error: )device-side assert triggered|cudaErrorAssert\b",
)
# Matches: block: [12,0,0], thread: [31,0,0] Assertion `index out of bounds` failed.
_ASSERTION = Signature(
    "kernel-assertion", ("] Assertion `",), r"thread: \[[\d, ]{5,30}\] Assertion `(?P<check>.{1,400}?)` failed"
)
_LONG = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"
_NOT_FINITE = "probability tensor contains|NaN detected|Inf detected"
_BAD_INDEX = "out of bounds|out of range|srcIndex < srcSelectDimSize|negative / unmasked"


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _TRIGGERED) or sight(report, _ASSERTION, behind=r"CUDA error|CUBLAS_STATUS_|cuDNN error")
    if seen is None:
        return None
    quotes = [quote for quote in report.quoted(_ASSERTION.name) if not quote.survived][-1:]
    lines = [seen.match.string, *(quote.text for quote in quotes)]
    assertion = next((match["check"] for match in map(_ASSERTION.search, lines) if match), None)
    kind, bound, meaning, advice = _read(report, assertion)
    return Assessment(
        seen=seen,
        quotes=quotes,
        details=[meaning, whose_frame(report)],
        advice=[*advice, *rerun_to_locate(report)] or ["Report the assertion with the request that triggered it."],
        values={"assertion": assertion, "kind": kind, "bound": bound},
    )


def _read(report: Report, assertion: str | None) -> tuple[str | None, int | None, str, list[str]]:
    """What kind of check failed, the bound that it states, its meaning in words, and advice."""
    if assertion is None:
        ask = (
            "Look for the lines with `Assertion` and `block:`, which the kernel prints to stderr before the traceback."
        )
        return None, None, "The kernel's own assertion line is not in the report.", [ask]
    if re.search(_NOT_FINITE, assertion):
        advice = (
            "Look for a source of NaNs: float16 where the model needs bfloat16, a quantised layer, or the temperature."
        )
        return (
            "not-finite",
            None,
            "The assertion says that a tensor contained NaN, infinity or a negative probability.",
            [advice],
        )
    if not re.search(_BAD_INDEX, assertion):
        return "other", None, f"The check that failed is {code(assertion, 120)}.", []
    stated = re.search(r"< (?P<bound>\d{1,12})$", assertion)
    bound = int(stated["bound"]) if stated else None
    rows = f" of {bound:,} rows" if bound else ""
    meaning = f"The assertion says that an index fell outside its table{rows}."
    if bound and report.setting(_LONG).switch:
        advice = f"If those are the model's positions, unset `{_LONG}` and use `--max-model-len {bound}`."
    else:
        advice = "Check token ids against the vocabulary, and lengths against the model's `max_position_embeddings`."
    return "index", bound, meaning, [advice]


FAILURE = Failure(
    id="device-side-assert",
    title="An assertion failed inside a GPU kernel",
    cause="A kernel checked its input and stopped. Every later CUDA call of that process fails too.",
    links=(
        "https://github.com/vllm-project/vllm/issues/17348",
        "https://github.com/vllm-project/vllm/issues/21731",
    ),
    assess=assess,
    signatures=(_TRIGGERED, _ASSERTION),
    is_symptom=True,
    version_note="Any release can end this way.",
    gpu_scenario=GpuScenario(
        broken_with={"token_id": 32_000},
        fixed_with={"token_id": 31_999},
        oldest_gpu=(7, 5),
        can_fault=True,
        contrast="demonstration",
    ),
)
