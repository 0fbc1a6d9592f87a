from diagtools.rules import Affected, Assessment, Failure, Report, Scenario
from diagtools.rules.collectives import (
    ALL2ALL_INPUTS,
    flashinfer_all2all_conditions,
    nvfp4_cutlass_conditions,
    prepare_workspace_error,
)
from diagtools.rules.launch_flags import ALL2ALL_BACKEND


def assess(report: Report) -> Assessment:
    error = prepare_workspace_error(report)
    conditions = [*flashinfer_all2all_conditions(report), *nvfp4_cutlass_conditions(report)]
    default_backend = ALL2ALL_BACKEND.write("allgather_reducescatter", report, like="0.11.0")
    return Assessment(
        error=error,
        conditions=conditions,
        advice=[
            "Upgrade to vLLM 0.11.1 or later.",
            f"To stay on this build, use the default backend: {default_backend}.",
        ],
    )


FAILURE = Failure(
    id="all2all-prepare-workspace",
    title="FlashInfer all-to-all asks for a workspace by the wrong name",
    cause="The manager stores `prepare_workspace_tensor`, but the dispatch asks it for `prepare_workspace`.",
    affected=(Affected("vllm", first="0.11.0", fixed="0.11.1"),),
    links=("https://github.com/vllm-project/vllm/issues/27655", "https://github.com/vllm-project/vllm/pull/27862"),
    assess=assess,
    predicts=True,
    engines=("vllm",),
    depends_on=ALL2ALL_INPUTS,
    scenario=Scenario("vllm", broken="0.11.0", fixed="0.11.1", contrast="release"),
)
