from diagtools.rules import Affected, Assessment, Condition, Fact, Failure, Report, Scenario, Signature, error_matching
from diagtools.rules.collectives import fusion_off

_VARIABLE = "VLLM_USE_MEGA_AOT_ARTIFACT"
# From 0.19.0 the assertion says "Flashinfer allreduce workspace", and means that the workspace could not be made.
_ASSERTION = "Flashinfer workspace must be initialized when using flashinfer"
_LOADED = Signature(
    "allreduce-workspace-after-cache-loaded",
    ("serializable fn from standalone compile",),
    r"^reconstruct(?:ing|ed) serializable fn from standalone compile artifacts",
)
_CREATION_FAILED = Signature(
    "allreduce-workspace-after-cache-creation-failed",
    ("flashinfer workspace creation failed", "Failed to initialize FlashInfer All Reduce workspace"),
    r"^(?:AllReduce fusion pass is disabled: flashinfer|Failed to initialize FlashInfer All Reduce) workspace",
)


def assess(report: Report) -> Assessment | None:
    error = error_matching(report, _ASSERTION)
    # After that warning the pass did run, so making the workspace later would fail as well.
    if error is None or report.quoted(_CREATION_FAILED.name):
        return None
    loaded = report.quoted(_LOADED.name)[-1:]
    setting = Fact("1", loaded[0].place, "reported", "the log says so") if loaded else report.setting(_VARIABLE)
    return Assessment(
        error=error,
        quotes=loaded,
        conditions=[Condition.on(f"`{_VARIABLE}` is on", setting, lambda value: value == "1")],
        advice=[
            "Upgrade to vLLM 0.19.0 or later, where the op makes the workspace if it is missing.",
            f"To stay on this build, set `{_VARIABLE}=0`, so that a start from the cache runs the pass too.",
            f"Or turn the fusion off: {fusion_off(report)}.",
        ],
        cautions=["Deleting the compile cache helps for one start only: the next one loads the new cache."],
    )


FAILURE = Failure(
    id="allreduce-workspace-after-cache",
    title="The fused all-reduce has no workspace after a start from the compile cache",
    cause="Only the fusion pass makes FlashInfer's workspace. A model that is loaded whole from the compile cache "
    "skips the pass, but still calls the fused op.",
    affected=(Affected("vllm", first="0.17.0", fixed="0.19.0"),),
    links=("https://github.com/vllm-project/vllm/issues/37468", "https://github.com/vllm-project/vllm/pull/37461"),
    assess=assess,
    engines=("vllm",),
    signatures=(_LOADED, _CREATION_FAILED),
    depends_on=(_VARIABLE,),
    scenario=Scenario(
        "vllm", broken="0.18.1", fixed="0.19.0", companions={"flashinfer-python": "0.6.6"}, contrast="release"
    ),
)
