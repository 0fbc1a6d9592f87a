from diagtools.rules import Affected, Assessment, Condition, Failure, Report, Scenario
from diagtools.rules.collectives import caller_of, may_force_one_shot, mnnvl_too_small_error

_VLLM = Affected("vllm", first="0.17.0", fixed="0.29.0")
_VARIABLE = "VLLM_ALLREDUCE_USE_FLASHINFER"
_OUTSIDE_THE_PASS = "The all-reduce came from the communicator or a model's layer"


def assess(report: Report) -> Assessment | None:
    error = mnnvl_too_small_error(report)
    if error is None:
        return None
    caller = caller_of(error)
    if caller == "graph" or (caller == "layer" and may_force_one_shot(report)):
        return None
    condition = Condition(_OUTSIDE_THE_PASS, True, caller, "reported", error.place)
    if caller is None:
        if _VLLM.status(report.system.package("vllm").value) == "fixed":
            return None  # nothing suggests that the fix failed, rather than that another caller overflowed
        condition = Condition(_OUTSIDE_THE_PASS, None, note="the report has no frame that shows it")
    advice = ["Upgrade to vLLM 0.29.0 or later, which checks each batch against the workspace."]
    if caller != "layer":  # a layer does not read the variable
        advice.append(f"To stay on this build, set `{_VARIABLE}=0`.")
    return Assessment(error=error, conditions=[condition], advice=advice)


FAILURE = Failure(
    id="mnnvl-batch-unchecked",
    title="vLLM gives the MNNVL all-reduce a batch that its workspace cannot hold",
    cause="vLLM admits a batch by its own size limit, without asking the workspace. The workspace is made once, "
    "for its first user, and can be smaller than that limit.",
    affected=(_VLLM,),
    links=("https://github.com/vllm-project/vllm/issues/50877", "https://github.com/vllm-project/vllm/pull/50932"),
    assess=assess,
    engines=("vllm",),
    depends_on=(_VARIABLE,),
    scenario=Scenario(
        "vllm", broken="0.28.0", fixed="0.29.0", companions={"flashinfer-python": "0.6.16.post3"}, contrast="release"
    ),
)
