from diagtools.rules import Affected, CrashSite, Failure, LaunchScenario, Signature

_SIGNATURE = Signature("logprobs-zero", ("KeyError: 'output_top_logprobs'",), r"KeyError: 'output_top_logprobs'")

FAILURE = Failure(
    id="logprobs-zero",
    title='`"logprobs": 0` gives a 500 from `/v1/completions`',
    cause="With `logprobs` at 0 or false, SGLang returns the sampled tokens' logprobs and no top ones. The "
    "answer is built as if it had both.",
    links=("https://github.com/sgl-project/sglang/pull/16095",),
    signatures=(_SIGNATURE,),
    crash_site=CrashSite(file="openai/serving_completions.py"),
    advice=(
        "Upgrade to SGLang 0.5.8 or later.",
        'Until then, send `"logprobs": 1` or more, or leave it out.',
    ),
    engines=("sglang",),
    any_platform=True,
    affected=(Affected("sglang", "0", "0.5.8"),),
    launch_scenario=LaunchScenario(
        "sglang", broken="0.5.7", fixed="0.5.8", command="sglang serve", request="request.json", contrast="release"
    ),
)
