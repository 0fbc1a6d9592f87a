from diagtools.rules import Affected, CrashSite, Failure, LaunchScenario, Signature

_SIGNATURE = Signature(
    "structural-tag-no-schema", ("for JSONSchemaFormat",), r"validation errors? for JSONSchemaFormat"
)

FAILURE = Failure(
    id="structural-tag-no-schema",
    title="A structural tag without a schema kills SGLang's scheduler",
    cause="xgrammar refuses a null schema with an error of pydantic's, which the scheduler does not catch. A "
    "strict tool that has no `parameters` makes such a tag.",
    links=(
        "https://github.com/sgl-project/sglang/issues/13068",
        "https://github.com/sgl-project/sglang/pull/13752",
    ),
    signatures=(_SIGNATURE,),
    crash_site=CrashSite("dispatch_structural_tag"),
    advice=(
        "Upgrade to SGLang 0.5.6 or later.",
        "Until then, give each tool and each tag a schema, even if it is only `{}`.",
    ),
    engines=("sglang",),
    any_platform=True,
    affected=(Affected("sglang", "0", "0.5.6"),),
    launch_scenario=LaunchScenario(
        "sglang",
        broken="0.5.5.post3",
        fixed="0.5.6",
        command="sglang serve",
        request="request.json",
        contrast="release",
    ),
)
