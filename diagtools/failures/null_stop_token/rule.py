from diagtools.rules import Affected, CrashSite, Failure, LaunchScenario, Signature

_SIGNATURE = Signature(
    "null-stop-token",
    ("'NoneType' object cannot be interpreted as an integer",),
    r"TypeError: 'NoneType' object cannot be interpreted as an integer",
)

FAILURE = Failure(
    id="null-stop-token",
    title="A null in `stop_token_ids` kills SGLang's scheduler",
    cause="With `min_new_tokens`, the scheduler makes a tensor of the request's stop tokens. Nothing has "
    "checked that they are numbers, so one request ends the server.",
    links=(
        "https://github.com/sgl-project/sglang/issues/22144",
        "https://github.com/sgl-project/sglang/pull/22175",
    ),
    signatures=(_SIGNATURE,),
    crash_site=CrashSite(file="penaltylib/min_new_tokens.py"),
    advice=(
        "Upgrade to SGLang 0.5.11 or later.",
        "Until then, drop nulls from `stop_token_ids` before a request reaches the server.",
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
