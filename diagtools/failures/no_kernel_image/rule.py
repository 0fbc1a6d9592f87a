from collections.abc import Iterator
from typing import NamedTuple

from diagtools.rules import Assessment, Condition, Fact, Failure, GpuScenario, Report, Sighting, Signature, code, sight
from diagtools.rules.cuda_versions import OLDEST_IN_CUDA_13, Pair, Target, cuda_of, dotted, read_targets, torch_cuda

# Matches: CUDA error: no kernel image is available for execution on the device
_NO_IMAGE = Signature(
    "no-kernel-image",
    ("no kernel image is available", "cudaErrorNoKernelImageForDevice", "CUDA_ERROR_NO_BINARY_FOR_GPU"),
    r"(?<!HIP error: )no kernel image is available for execution"  # not on AMD
    r"|cudaErrorNoKernelImageForDevice"  # the error's name in the runtime
    r"|CUDA_ERROR_NO_BINARY_FOR_GPU",  # and in the driver
)
_TORCH_WARNS = Signature(
    "torch-lacks-gpu",
    ("is not compatible with the current PyTorch",),
    r"with CUDA capability (?P<target>sm_\d{2,3}) is not compatible with the current PyTorch",
)
_ARCH_LIST = "FLASHINFER_CUDA_ARCH_LIST"


class _Gap(NamedTuple):
    """A build that is known to have no code for a GPU."""

    owner: str
    gpu: Pair
    evidence: Fact


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _NO_IMAGE)
    gap = next(_gaps(report), None)
    if seen is None and gap is None:
        return None
    # The warning counts as the failure only if nothing else went wrong.
    if seen is None and report.root_error and _TORCH_WARNS.search(report.root_error.text):
        seen = sight(report, _TORCH_WARNS)
    gpus = sorted({gpu.capability for gpu in report.gpus_in_use if gpu.capability})
    gpu = gpus[0] if len(gpus) == 1 else None
    conditions = []
    if gap:
        gpu = gap.gpu
        question = f"{gap.owner} has no code for compute capability {dotted(gap.gpu)}"
        conditions.append(Condition.present(question, gap.evidence))
    details = []
    if len(gpus) > 1:
        details.append("The GPUs are of different generations, and one build may not cover them all.")
    if seen and not gap:
        details += _suspect(seen)
    return Assessment(
        seen=seen,
        quotes=report.quoted(_TORCH_WARNS.name)[-1:],
        conditions=conditions,
        details=details,
        advice=_advice(report, gap, gpu),
        values={"compute_capability": dotted(gpu) if gpu else None, "lacking": gap.owner if gap else None},
    )


def _gaps(report: Report) -> Iterator[_Gap]:
    for quote in report.quoted(_TORCH_WARNS.name):
        if not quote.survived and (named := _TORCH_WARNS.search(quote.text)):
            yield _Gap("torch", read_targets(named["target"])[0].capability, Fact(named["target"], quote.place))
    system, listed = report.system, report.setting(_ARCH_LIST)
    built = system.fact("torch_archs")
    if not (built.value or listed.value or system.torch_cuda.value):
        return
    # Prebuilt kernels are used whatever the list says.
    compiles = system.package("flashinfer-python").gap is None and not system.package("flashinfer-jit-cache").value
    for gpu in sorted({gpu.capability for gpu in report.gpus_in_use[:16] if gpu.capability}):
        if _lacks(built, gpu):
            yield _Gap("torch", gpu, built)
        elif gpu < OLDEST_IN_CUDA_13 and (cuda_of(system.torch_cuda.value) or (0, 0)) >= (13, 0):
            yield _Gap("torch", gpu, system.torch_cuda)
        if compiles and _lacks(listed, gpu):
            yield _Gap("FlashInfer", gpu, listed)


def _lacks(listed: Fact, gpu: Pair) -> bool:
    targets = read_targets(listed.value)
    return bool(targets) and not any(target.runs_on(gpu) for target in targets)


def _suspect(seen: Sighting) -> list[str]:
    site = seen.crash_site
    return [f"It was raised in {code(site.file)}: suspect the library called there, or just before."] if site else []


def _advice(report: Report, gap: _Gap | None, gpu: Pair | None) -> list[str]:
    if gpu is None:
        ask = "Compare the GPU's compute capability with the output of `torch.cuda.get_arch_list()`."
        return ["Install builds of torch and the engine that include this GPU's architecture.", ask]
    if gap and gap.owner == "FlashInfer":
        return [f"Unset `{_ARCH_LIST}`, or add {dotted(gpu)} to it."]
    source = f"Or build it from source with `TORCH_CUDA_ARCH_LIST={dotted(gpu)}`."
    if gpu < OLDEST_IN_CUDA_13:
        return [f"Use an older CUDA 12 build that lists `{Target(gpu).name}`; CUDA 13 has dropped this GPU.", source]
    first, built = Target(gpu).first_toolkit, torch_cuda(report)
    if first and built and built < first:
        newer = f"Install torch and the engine built for CUDA {dotted(first)} or later"
        return [f"{newer}: this torch is for {dotted(built)}, which does not know `{Target(gpu).name}`."]
    whose = "torch" if gap else "the engine and its kernel packages"
    return [f"Install a build of {whose} that includes `{Target(gpu).name}`; try a newer or nightly one.", source]


FAILURE = Failure(
    id="no-kernel-image",
    title="A library has no code for this GPU",
    cause="CUDA code is compiled for a list of architectures, and this GPU is not on the list of torch, the "
    "engine or one of its kernel packages.",
    links=("https://github.com/vllm-project/vllm/issues/20193", "https://github.com/sgl-project/sglang/issues/7249"),
    assess=assess,
    predicts=True,
    signatures=(_NO_IMAGE, _TORCH_WARNS),
    version_note="It depends on how each wheel was built, not on its number alone.",
    depends_on=("gpus", "torch_archs", "torch_cuda", _ARCH_LIST),
    gpu_scenario=GpuScenario("flashinfer-python", "0.6.13", broken_with={_ARCH_LIST: "8.0"}, contrast="demonstration"),
)
