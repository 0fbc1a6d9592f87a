from diagtools.rules import Affected, CrashSite, Failure, LaunchScenario, Signature

_SIGNATURE = Signature("completion-template-unset", ("KeyError: None",), r"KeyError: None")

FAILURE = Failure(
    id="completion-template-unset",
    title="`--completion-template` has no effect, and a `suffix` gives `KeyError: None`",
    cause="The flag's template is loaded, but its name never reaches the code that builds a fill-in prompt. "
    "That code then looks for a template called `None`.",
    links=(
        "https://github.com/sgl-project/sglang/issues/18706",
        "https://github.com/sgl-project/sglang/pull/17010",
    ),
    signatures=(_SIGNATURE,),
    crash_site=CrashSite("generate_completion_prompt"),
    advice=(
        "Upgrade to SGLang 0.5.10 or later.",
        "Until then, write the model's fill-in marks into `prompt`, and send no `suffix`.",
    ),
    engines=("sglang",),
    any_platform=True,
    affected=(Affected("sglang", "0", "0.5.10"),),
    launch_scenario=LaunchScenario(
        "sglang",
        broken="0.5.9",
        fixed="0.5.10",
        command="sglang serve --completion-template deepseek_coder",
        request="request.json",
        contrast="release",
    ),
)
