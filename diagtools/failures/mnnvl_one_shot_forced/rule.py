from diagtools.rules import Assessment, Condition, Failure, Report, Scenario
from diagtools.rules.collectives import (
    FORCES_ONE_SHOT,
    caller_of,
    fusion_off,
    is_always_fused,
    may_force_one_shot,
    mnnvl_too_small_error,
    obeys_one_shot,
)
from diagtools.rules.launch_flags import ALLREDUCE_BACKEND


def assess(report: Report) -> Assessment | None:
    error = mnnvl_too_small_error(report)
    if error is None or not may_force_one_shot(report):
        return None
    caller = caller_of(error)
    if caller == "communicator":
        return None  # it leaves the strategy to FlashInfer
    fused = Condition("The all-reduce was a fused one", None, note="the report has no frame that shows it")
    if caller:
        fused = Condition(fused.question, True, "yes", "reported", error.place)
    flashinfer = report.system.package("flashinfer-python")
    advice = ["Upgrade to vLLM 0.25.0 or later, which lets FlashInfer choose the strategy."]
    if (report.nodes.number or 1) == 1:
        advice.append(f"On one node, {ALLREDUCE_BACKEND.write('trtllm', report, like='0.24.0')} also avoids it.")
    if caller != "layer" and not is_always_fused(report):
        advice.append(f"Or turn the fusion off: {fusion_off(report)}.")
    return Assessment(
        error=error,
        conditions=[fused, Condition.on("FlashInfer is 0.6.13 or later", flashinfer, obeys_one_shot)],
        advice=advice,
    )


FAILURE = Failure(
    id="mnnvl-one-shot-forced",
    title="vLLM forces a one-shot all-reduce that the MNNVL workspace cannot hold",
    cause="FlashInfer sizes an MNNVL workspace for its own choice between one shot and two. vLLM asks for one shot "
    "on larger batches, which needs room for every rank's copy.",
    affected=(FORCES_ONE_SHOT,),
    links=("https://github.com/vllm-project/vllm/issues/47284", "https://github.com/vllm-project/vllm/pull/47589"),
    assess=assess,
    engines=("vllm",),
    depends_on=("flashinfer-python", *ALLREDUCE_BACKEND.names),
    scenario=Scenario(
        "vllm", broken="0.24.0", fixed="0.25.0", companions={"flashinfer-python": "0.6.13"}, contrast="release"
    ),
)
