from diagtools.rules import (
    Assessment,
    Condition,
    Failure,
    Report,
    Sighting,
    Signature,
    all_hold,
    gpu_condition,
    holding,
    may_predict,
    sight,
)
from diagtools.rules.cuda_versions import (
    Cuda,
    compatibility_advice,
    compatibility_setting,
    cuda_in_tag,
    cuda_of,
    driver_cuda,
    driver_for_ptx,
    is_past_the_table,
    torch_cuda,
)
from diagtools.rules.launch_flags import ATTENTION_BACKEND
from diagtools.rules.releases import built_for, release_of

# Matches: CUDA error: the provided PTX was compiled with an unsupported toolchain.
UNSUPPORTED = Signature(
    "ptx-unsupported",
    ("unsupported toolchain", "UnsupportedPtxVersion", "UNSUPPORTED_PTX_VERSION"),
    r"provided PTX was compiled with an unsupported toolchain"
    r"|\bcudaErrorUnsupportedPtxVersion\b"  # the error's name in the runtime
    r"|\bCUDA_ERROR_UNSUPPORTED_PTX_VERSION\b",  # and in the driver
)


def assess(report: Report) -> Assessment | None:
    seen = sight(report, UNSUPPORTED)
    if seen is None and (report.engine != "vllm" or compatibility_setting(report).value or not may_predict(report)):
        return None
    stated, toolkit = driver_cuda(report), _toolkit(report)
    level = cuda_of(stated.value)
    behind = Condition.on(
        f"The driver's CUDA is older than the kernels' {toolkit}",
        stated,
        lambda _: level < toolkit if level and toolkit else None,
    )
    conditions = holding(behind)
    if seen is None:
        # There the default attention is FlashAttention 2, of which vLLM ships only PTX for these GPUs.
        conditions = [behind, gpu_condition(report, "The GPU is of the SM120 family", 12)]
        other_backend = (ATTENTION_BACKEND.read(report).value or "FLASH_ATTN").upper() != "FLASH_ATTN"
        # A driver of an older major version does not get as far as a kernel.
        if not (all_hold(conditions) and level and toolkit and level.major == toolkit.major) or other_backend:
            return None
    is_known = toolkit is not None and driver_for_ptx(toolkit) is not None
    if (level and toolkit and toolkit <= level) or (is_known and is_past_the_table(report.system.driver.value)):
        toolkit = None  # whatever built this kernel, it was not that one
    needed = driver_for_ptx(toolkit) if toolkit else None
    return Assessment(
        seen=seen,
        conditions=conditions,
        advice=[_upgrade(level, toolkit, needed), *compatibility_advice(report, toolkit), *_avoid(report, seen, level)],
        values={
            "driver_cuda": str(level) if level else None,
            "toolkit": str(toolkit) if toolkit else None,
            "needs_driver": needed,
        },
    )


def _toolkit(report: Report) -> Cuda | None:
    """Return the newest toolkit that is known to have built some kernel. vLLM's may be newer than its torch's."""
    version, of_torch = report.system.package("vllm").value, torch_cuda(report)
    own = cuda_in_tag(version) or cuda_of(built_for("vllm", version, "cuda_toolkit"))
    if version and release_of(version) is None:
        own = own or cuda_of(report.system.nvcc.value)
    if own and of_torch:
        return max(own, of_torch) if own.major == of_torch.major else of_torch
    return own or of_torch


def _upgrade(level: Cuda | None, toolkit: Cuda | None, needed: int | None) -> str:
    if needed:
        return f"Upgrade the host's NVIDIA driver to {needed} or later, which compiles the PTX of CUDA {toolkit}."
    now = f"; now it stops at {level}" if level else ""
    return f"Upgrade the host's NVIDIA driver until `nvidia-smi` shows the CUDA version that built the kernel{now}."


def _avoid(report: Report, seen: Sighting | None, level: Cuda | None) -> list[str]:
    frames = seen.frames if seen else ()
    # A vision encoder picks its own attention, so the flag would not reach it.
    in_decoder = any(frame.file.endswith("attention/backends/flash_attn.py") for frame in frames)
    if report.engine == "vllm" and (in_decoder or seen is None):
        return [f"Or avoid FlashAttention's PTX: {ATTENTION_BACKEND.write('FLASHINFER', report, like='0.26.0')}."]
    toolkit = f"CUDA {level}" if level else "a toolkit as old as the driver"
    return [f"Or build the kernels from source with {toolkit}."]


FAILURE = Failure(
    id="ptx-unsupported-toolchain",
    title="A kernel's PTX is newer than the driver can compile",
    cause="Where a wheel has no machine code for the GPU, the driver compiles its PTX, which must not be too new.",
    links=(
        "https://github.com/vllm-project/vllm/issues/31700",
        "https://github.com/vllm-project/vllm/issues/47397",
        "https://github.com/vllm-project/vllm/pull/28305",
    ),
    assess=assess,
    predicts=True,
    signatures=(UNSUPPORTED,),
    risk_only=True,
    version_note="No release fixes it: it comes from the driver.",
    why_no_reproducer="it needs a GPU whose driver is older than the toolkit that built a released wheel",
    depends_on=("driver", "driver_cuda", "torch_cuda", "vllm", "gpus", "VLLM_ENABLE_CUDA_COMPATIBILITY"),
)
