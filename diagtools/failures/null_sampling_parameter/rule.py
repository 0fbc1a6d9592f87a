from __future__ import annotations

from diagtools.rules import Affected, Assessment, Failure, LaunchScenario, Report, Signature, sight

_SIGNATURE = Signature(
    "null-sampling-parameter",
    ("not supported between instances of",),
    r"TypeError: '[<>]=?' not supported between instances of .{0,20}'NoneType'",
)


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _SIGNATURE)
    frames = seen.error.frames[-1:] if seen and seen.error else ()
    if seen is None or not any(frame.file.endswith("srt/sampling/sampling_params.py") for frame in frames):
        return None
    return Assessment(
        seen=seen,
        conditions=[],
        advice=[
            "Upgrade to SGLang 0.5.11 or later.",
            "Until then, leave a parameter out of the request, and do not send it as null.",
        ],
    )


FAILURE = Failure(
    id="null-sampling-parameter",
    title="A sampling parameter that is null gives a 500 from `/generate`",
    cause="`/generate` hands a request's sampling parameters on as they are, and SGLang then compares the null "
    "with a number.",
    links=("https://github.com/sgl-project/sglang/pull/23401",),
    assess=assess,
    signatures=(_SIGNATURE,),
    engines=("sglang",),
    any_platform=True,
    affected=(Affected("sglang", "0", "0.5.11"),),
    launch_scenario=LaunchScenario(
        "sglang",
        broken="0.5.10.post1",
        fixed="0.5.11",
        command="sglang serve",
        request="request.json",
        contrast="release",
    ),
)
