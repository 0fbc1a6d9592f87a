from diagtools.rules import Assessment, Failure, GpuScenario, Report, Signature, sight
from diagtools.rules.launch_flags import rerun_to_locate, speculation_in, whose_frame, without_autotuning

# Matches: CUDA error: an illegal memory access was encountered
_ILLEGAL_ACCESS = Signature(
    "illegal-memory-access",
    ("illegal memory access was", "cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS"),
    r"(?<!HIP error: )(?<!\[HIP\]: )"  # not on AMD
    r"an illegal memory access was encountered"
    r"|cudaErrorIllegalAddress"  # the error's name in the runtime
    r"|CUDA_ERROR_ILLEGAL_ADDRESS",  # and in the driver
)


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _ILLEGAL_ACCESS, behind="unhandled cuda error")
    if seen is None:
        return None
    advice = [*without_autotuning(report), *rerun_to_locate(report)]
    was_tried = any(one.name.startswith("speculative_") for one in report.tried)
    if speculation_in(report.launch_settings) and not was_tried:
        advice.append("Try it without speculative decoding, which many such reports use.")
    advice.append("Look at `dmesg | grep Xid`, to tell a failing GPU from a kernel's bug.")
    return Assessment(
        seen=seen,
        details=[whose_frame(report)],
        advice=advice,
        cautions=["Unrelated bugs give this same message, so it does not show that two reports are duplicates."],
    )


FAILURE = Failure(
    id="illegal-memory-access",
    title="A GPU kernel touched memory that is not its own",
    cause="Some kernel read or wrote an invalid address. The message names neither the kernel nor the reason.",
    links=(
        "https://docs.vllm.ai/en/latest/usage/troubleshooting/",
        "https://github.com/vllm-project/vllm/issues/13673",
    ),
    assess=assess,
    signatures=(_ILLEGAL_ACCESS,),
    is_symptom=True,
    version_note="Any release can end this way.",
    gpu_scenario=GpuScenario(
        "flashinfer-python",
        "0.6.13",
        broken_with={"first_page": 2**30},
        fixed_with={"first_page": 0},
        oldest_gpu=(8, 0),
        can_fault=True,
        contrast="demonstration",
    ),
)
