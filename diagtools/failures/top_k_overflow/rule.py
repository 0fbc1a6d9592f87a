from diagtools.rules import Affected, CrashSite, Failure, LaunchScenario, Signature

_SIGNATURE = Signature(
    "top-k-overflow",
    ("value cannot be converted to type int",),
    r"value cannot be converted to type int(?:32)? without overflow",
)

FAILURE = Failure(
    id="top-k-overflow",
    title="A huge `top_k` kills SGLang's scheduler",
    cause="The scheduler keeps each request's `top_k` in a tensor of 32-bit integers. A larger one passes the "
    "request's checks, so one request ends the server.",
    links=("https://github.com/sgl-project/sglang/issues/17646",),
    signatures=(_SIGNATURE,),
    crash_site=CrashSite("from_schedule_batch", line="top_k"),
    advice=(
        "Upgrade to SGLang 1.0.1 or later.",
        "Until then, refuse a `top_k` over 2,147,483,647 before it reaches the server. -1 means the whole vocabulary.",
    ),
    engines=("sglang",),
    any_platform=True,
    affected=(Affected("sglang", "0", "1.0.1"),),
    launch_scenario=LaunchScenario(
        "sglang", broken="0.5.23", fixed="1.0.1", command="sglang serve", request="request.json", contrast="release"
    ),
)
