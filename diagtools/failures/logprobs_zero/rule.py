from __future__ import annotations

from diagtools.rules import Affected, Assessment, Failure, LaunchScenario, Report, Signature, sight

_SIGNATURE = Signature("logprobs-zero", ("KeyError: 'output_top_logprobs'",), r"KeyError: 'output_top_logprobs'")


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _SIGNATURE)
    frames = seen.error.frames[-1:] if seen and seen.error else ()
    if seen is None or not any(frame.file.endswith("openai/serving_completions.py") for frame in frames):
        return None
    return Assessment(
        seen=seen,
        conditions=[],
        advice=["Upgrade to SGLang 0.5.8 or later.", 'Until then, send `"logprobs": 1` or more, or leave it out.'],
    )


FAILURE = Failure(
    id="logprobs-zero",
    title='`"logprobs": 0` gives a 500 from `/v1/completions`',
    cause="With `logprobs` at 0 or false, SGLang returns the sampled tokens' logprobs and no top ones. The "
    "answer is built as if it had both.",
    links=("https://github.com/sgl-project/sglang/pull/16095",),
    assess=assess,
    signatures=(_SIGNATURE,),
    engines=("sglang",),
    any_platform=True,
    affected=(Affected("sglang", "0", "0.5.8"),),
    launch_scenario=LaunchScenario(
        "sglang", broken="0.5.7", fixed="0.5.8", command="sglang serve", request="request.json", contrast="release"
    ),
)
