from diagtools.rules import Affected, Assessment, Failure, GpuScenario, Report, Scenario
from diagtools.rules.collectives import (
    ALL2ALL_INPUTS,
    flashinfer_all2all_conditions,
    nvfp4_cutlass_conditions,
    prepare_workspace_error,
)
from diagtools.rules.launch_flags import ALL2ALL_BACKEND


def assess(report: Report) -> Assessment:
    conditions = flashinfer_all2all_conditions(report)
    details = []
    if prepare_workspace_error(report):
        # That error comes from the same call that returns the weights, so the run does get there.
        conditions = conditions[:1]
        details.append("The `prepare_workspace` crash hides this fault: it appears once that crash is fixed.")
    else:
        conditions += nvfp4_cutlass_conditions(report)
    default_backend = ALL2ALL_BACKEND.write("allgather_reducescatter", report, like="0.11.0")
    return Assessment(
        conditions=conditions,
        details=details,
        advice=[
            "Upgrade to vLLM 0.11.1 or FlashInfer 0.5.2; either is enough.",
            f"To stay on these builds, use the default backend: {default_backend}.",
        ],
        cautions=[
            "If you patch it, restore the weights with `.view(torch.float32)`; `.to(torch.float32)` corrupts them."
        ],
    )


FAILURE = Failure(
    id="topk-weights-int32",
    title="FlashInfer returns the routing weights as int32, silently",
    cause="FlashInfer allocates the top-k weights as int32, and its kernel writes float32 bits into them.",
    affected=(
        Affected("flashinfer-python", first="0.4.0", fixed="0.5.2"),
        Affected("vllm", first="0.11.0", fixed="0.11.1"),
    ),
    links=("https://github.com/flashinfer-ai/flashinfer/pull/2048", "https://github.com/vllm-project/vllm/pull/27862"),
    assess=assess,
    predicts=True,
    is_silent=True,
    engines=("vllm",),
    depends_on=ALL2ALL_INPUTS,
    scenario=Scenario("flashinfer-python", broken="0.5.1", fixed="0.5.2", contrast="release"),
    gpu_scenario=GpuScenario("flashinfer-python", broken="0.5.1", fixed="0.5.2", contrast="release"),
)
