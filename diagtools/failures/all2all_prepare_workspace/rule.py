from __future__ import annotations

from diagtools.analysis.conditions.questions import (
    ALL2ALL_INPUTS,
    flashinfer_all2all_conditions,
    needs_no_advice,
    nvfp4_cutlass_conditions,
    prepare_workspace_error,
)
from diagtools.analysis.matching.failure import Assessment, Failure, Scenario
from diagtools.analysis.settings.renamed import ALL2ALL_BACKEND
from diagtools.engines.versions import Affected
from diagtools.facts.report import Report


def assess(report: Report) -> Assessment:
    error = prepare_workspace_error(report)
    conditions = [*flashinfer_all2all_conditions(report), *nvfp4_cutlass_conditions(report)]
    if needs_no_advice(error, conditions):
        return Assessment(conditions, ())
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
