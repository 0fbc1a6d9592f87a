from diagtools.rules import Assessment, Condition, Failure, Report, Signature, holding, may_predict, sight
from diagtools.rules.cuda_versions import NO_GPU_FOUND, branch_of, compatibility_setting, oldest_driver, torch_cuda
from diagtools.rules.releases import released_between

# Matches: Error 803: system has unsupported display driver / cuda driver combination
REFUSED = Signature(
    "cuda-compat-refused",
    ("unsupported display driver", "forward compatibility was attempted"),
    r"system has unsupported display driver / cuda driver combination"  # error 803
    r"|(?P<wrong_gpu>forward compatibility was attempted on non supported HW)",  # error 804
)


def assess(report: Report) -> Assessment | None:
    status, tried = report.system.fact("cuda_status"), []
    seen = sight(report, REFUSED, behind=NO_GPU_FOUND)
    if seen and seen.quote and seen.quote.place == status.place and not seen.error:
        seen = None  # a line of our own dump, not of a log
    if seen:
        match = seen.match
    elif (measured := REFUSED.search(status.value or "")) and may_predict(report):
        match = measured
        tried = [Condition.present("The CUDA driver refuses to start", status)]
    else:
        return None
    # An upgrade that awaits a reboot gives the same errors, and breaks NVML too.
    if "version mismatch" in (report.system.fact("nvml_status").value or "").lower():
        return None
    setting = compatibility_setting(report)
    ahead = Condition.present("Compatibility libraries come before the driver's", setting)
    if ahead.holds is None and released_between(report.system.package("vllm"), "0.15.0", "0.15.1"):
        ahead = Condition(ahead.question, None, note="they do in the official image of vLLM 0.15.0")
    supporting = holding(ahead) if match["wrong_gpu"] or tried else [ahead]
    return Assessment(
        seen=seen,
        conditions=[*tried, *supporting],
        advice=_advice(report, setting.value),
        values={"cuda_error": 804 if match["wrong_gpu"] else 803, "set_by": setting.value},
    )


def _advice(report: Report, variable: str | None) -> list[str]:
    if variable == "LD_LIBRARY_PATH":
        advice = ["Take the `compat` folder off `LD_LIBRARY_PATH`, so that the host's `libcuda.so.1` is loaded."]
    elif variable:
        advice = ["Set `VLLM_ENABLE_CUDA_COMPATIBILITY=0`, so that the host's `libcuda.so.1` is loaded."]
    else:
        advice = [
            "If `ldconfig -p | grep libcuda.so.1` lists a `compat` folder first, put the folder of the host's copy "
            "first on `LD_LIBRARY_PATH`.",
            "If it lists none, the driver's library and kernel module differ: reboot, or reinstall the driver.",
        ]
    built_for, branch = torch_cuda(report), branch_of(report.system.driver.value)
    if built_for and branch and (needed := oldest_driver(built_for.major)) and branch < needed:
        advice.insert(0, f"Upgrade the host's driver to {needed} or later: CUDA {built_for} cannot run on {branch}.")
    return advice


FAILURE = Failure(
    id="cuda-compat-shadowing",
    title="CUDA's compatibility libraries hide the host's driver",
    cause="An image's own `libcuda` is loaded first, and it works only with some older drivers on data-centre GPUs.",
    links=(
        "https://github.com/vllm-project/vllm/pull/34226",
        "https://github.com/vllm-project/vllm/pull/33992",
        "https://github.com/gpustack/gpustack/issues/4678",
    ),
    assess=assess,
    predicts=True,
    signatures=(REFUSED,),
    version_note="From vLLM 0.17.0 they are loaded only on request.",
    why_no_reproducer="it needs a GPU host with compatibility libraries that its driver refuses",
    depends_on=("driver", "LD_LIBRARY_PATH", "VLLM_ENABLE_CUDA_COMPATIBILITY"),
    covers=("cuda-error-803", "cuda-error-804"),
)
