from diagtools.rules import Affected, CrashSite, Failure, LaunchScenario, Signature

_SIGNATURE = Signature(
    "null-sampling-parameter",
    ("not supported between instances of",),
    r"TypeError: '[<>]=?' not supported between instances of .{0,20}'NoneType'",
)

FAILURE = Failure(
    id="null-sampling-parameter",
    title="A sampling parameter that is null gives a 500 from `/generate`",
    cause="`/generate` hands a request's sampling parameters on as they are, and SGLang then compares the null "
    "with a number.",
    links=("https://github.com/sgl-project/sglang/pull/23401",),
    signatures=(_SIGNATURE,),
    crash_site=CrashSite(file="srt/sampling/sampling_params.py"),
    advice=(
        "Upgrade to SGLang 0.5.11 or later.",
        "Until then, leave a parameter out of the request, and do not send it as null.",
    ),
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
