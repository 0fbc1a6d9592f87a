from diagtools.rules import (
    Affected,
    Assessment,
    Condition,
    Error,
    Failure,
    Report,
    Scenario,
    error_matching,
    gpu_condition,
)
from diagtools.rules.releases import parse_version


def assess(report: Report) -> Assessment:
    error = _schema_error(report)
    conditions = [Condition.on("Python is 3.10 or older", report.system.python, _prints_enum_names)]
    if error is None:
        # Releases import the module only on this path; dev builds that import it at start-up crash visibly.
        flavour = report.setting("VLLM_FLASHINFER_MOE_BACKEND")
        conditions += [
            Condition.switched_on("FlashInfer's FP8 MoE is on", report.setting("VLLM_USE_FLASHINFER_MOE_FP8")),
            gpu_condition(report, "The GPU is Blackwell", 10),
        ]
        if flavour.value:
            conditions.append(Condition.on("It uses the TRTLLM kernels", flavour, lambda name: name == "latency"))
    details = []
    if report.platform == "cpu":
        details.append("The CPU backend is not the cause: the same import fails on any platform.")
    return Assessment(
        error=error,
        conditions=conditions,
        details=details,
        advice=["Upgrade to vLLM 0.15.0 or later.", "To stay on this build, run it on Python 3.11 or later."],
    )


def _schema_error(report: Report) -> Error | None:
    error = error_matching(report, "invalid numeric default value")
    if error is None:
        return None
    # Any op with an enum default fails with these words, and vLLM 0.15.0 fixes only this one.
    in_module = any(frame.file.endswith("flashinfer_trtllm_moe.py") for frame in error.frames)
    return error if in_module or "=RoutingMethodType." in error.message else None


def _prints_enum_names(python: str) -> bool | None:
    version = parse_version(python)
    return None if version is None else version.release[:2] <= (3, 10)


FAILURE = Failure(
    id="op-schema-enum-default",
    title="An enum default breaks an op's schema on Python 3.10",
    cause="torch writes an op's default with `str()`, which on Python 3.10 gives an `IntEnum`'s name, not its number.",
    affected=(Affected("vllm", first="0.11.1", fixed="0.15.0"),),
    links=("https://github.com/vllm-project/vllm/issues/32840", "https://github.com/vllm-project/vllm/pull/32855"),
    assess=assess,
    predicts=True,
    engines=("vllm",),
    any_platform=True,
    depends_on=("python", "gpus", "VLLM_USE_FLASHINFER_MOE_FP8", "VLLM_FLASHINFER_MOE_BACKEND"),
    scenario=Scenario("vllm", broken="0.14.1", fixed="0.15.0", python="3.10", contrast="release"),
)
