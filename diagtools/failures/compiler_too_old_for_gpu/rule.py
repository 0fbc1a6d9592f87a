from diagtools.rules import Assessment, Condition, Fact, Failure, GpuScenario, Report, Sighting, Signature, sight
from diagtools.rules.cuda_versions import OLDEST_IN_CUDA_13, Pair, Target, cuda_of, dotted, read_targets
from diagtools.rules.installation import BUILD_FAILED
from diagtools.rules.releases import is_before

# Matches: nvcc fatal   : Unsupported gpu architecture 'compute_100a'
_UNKNOWN_TARGET = Signature(
    "unknown-gpu-target",
    ("Unsupported gpu architecture", "is not defined for option 'gpu-"),
    r"(?P<tool>nvcc|ptxas(?:-blackwell)?) fatal {0,9}: {0,9}"
    r"(?:Unsupported gpu architecture|Value) "  # nvcc's wording, or that of ptxas
    r"'(?P<target>(?:compute|sm)_\d{2,3}[af]?)'",
)
_WRAPPERS = rf"{BUILD_FAILED}|returned non-zero exit|PTX codegen error|`ptxas` failed"
# The newest ptxas in each Triton's wheel, and the variable that replaces it for compute capability 10.0 and up.
_BUNDLED = {"3.5.0": ((12, 8), "TRITON_PTXAS_PATH"), "3.6.0": ((12, 9), "TRITON_PTXAS_BLACKWELL_PATH")}


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _UNKNOWN_TARGET, behind=_WRAPPERS)
    if seen:
        return _explain(report, seen)
    # A pasted dump shows neither the nvcc that FlashInfer resolves nor Triton's variables.
    return _predict(report) if report.system.from_our_collector else None


def _explain(report: Report, seen: Sighting) -> Assessment | None:
    tool, target = seen.match["tool"], read_targets(seen.match["target"])[0]
    nvcc = report.system.fact("flashinfer_nvcc") if report.system.from_our_collector else report.system.nvcc
    version = cuda_of(nvcc.value) if tool == "nvcc" else None
    # The same words refuse a target that the toolkit has dropped; CUDA 13 renamed 10.1 to 11.0.
    if target.capability < OLDEST_IN_CUDA_13 or (target.capability == (10, 1) and (version or (0, 0)) >= (13, 0)):
        return None
    first = target.first_toolkit
    gpus = {gpu.capability for gpu in report.gpus_in_use}
    details = [f"`{target.name}` needs CUDA {dotted(first)} or later."] if first else []
    if version and first:
        other = ", so the build used another one" if version >= first else ""
        details.append(f"The report's nvcc is {dotted(version)}{other}.")
    advice = [_newer(report, tool, target)]
    if tool == "nvcc" and gpus and None not in gpus and target.capability not in gpus:
        lists = "`FLASHINFER_CUDA_ARCH_LIST` and `TORCH_CUDA_ARCH_LIST`"
        advice.append(f"No GPU here is `{target.name}`: if {lists} name it, take it out.")
    return Assessment(seen=seen, details=details, advice=advice, values=_values(tool, target))


def _predict(report: Report) -> Assessment | None:
    system = report.system
    triton, nvcc = system.package("triton"), system.fact("flashinfer_nvcc")
    bundled, variable = _BUNDLED.get(triton.value or "", (None, ""))
    compiles = system.package("flashinfer-python").value and not system.package("flashinfer-jit-cache").value
    for gpu in sorted({gpu.capability for gpu in report.gpus_in_use if gpu.capability}):
        target = Target(gpu, "a" if gpu >= (9, 0) else "")
        if not report.setting(variable).value and _predates(bundled, target):
            return _at_risk(report, "ptxas", target, "Triton's own ptxas", triton)
        # For SM 12.x newer FlashInfer checks the toolkit first, and fails with a different message.
        checked = gpu[0] == 12 and not is_before(report, "flashinfer-python", "0.6.7")
        if compiles and not checked and _predates(cuda_of(nvcc.value), target):
            return _at_risk(report, "nvcc", target, "The nvcc that FlashInfer uses", nvcc)
    return None


def _predates(toolkit: Pair | None, target: Target) -> bool:
    return bool(toolkit and target.first_toolkit and toolkit < target.first_toolkit)


def _at_risk(report: Report, tool: str, target: Target, compiler: str, evidence: Fact) -> Assessment:
    condition = Condition.present(f"{compiler} is older than `{target.name}`", evidence)
    return Assessment([condition], [_newer(report, tool, target)], values=_values(tool, target))


def _newer(report: Report, tool: str, target: Target) -> str:
    toolkit = f"CUDA {dotted(target.first_toolkit)} or later" if target.first_toolkit else "a newer CUDA toolkit"
    if tool == "nvcc":
        return f"Install {toolkit}, and point `CUDA_HOME` and `PATH` at it."
    older = is_before(report, "triton", "3.6.0")
    if tool == "ptxas-blackwell" or (older is False and target.capability >= (10, 0)):
        return f"Set `TRITON_PTXAS_BLACKWELL_PATH` to the `ptxas` of {toolkit}; `TRITON_PTXAS_PATH` is not read here."
    return f"Set `TRITON_PTXAS_PATH` to the `ptxas` of {toolkit}, such as `/usr/local/cuda/bin/ptxas`."


def _values(tool: str, target: Target) -> dict[str, str | None]:
    return {
        "compiler": tool,
        "target": target.name,
        "needs_cuda": dotted(target.first_toolkit) if target.first_toolkit else None,
    }


FAILURE = Failure(
    id="compiler-too-old-for-gpu",
    title="nvcc or Triton's ptxas is older than the GPU",
    cause="Kernels are compiled on this machine, by a compiler that does not know the architecture it is asked for. "
    "That is the toolkit's nvcc or the ptxas in Triton's wheel, whatever CUDA torch was built with.",
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/1658",
        "https://github.com/triton-lang/triton/issues/8539",
        "https://github.com/vllm-project/vllm/issues/29469",
    ),
    assess=assess,
    predicts=True,
    signatures=(_UNKNOWN_TARGET,),
    supersedes=("jit-ninja-build-failed",),
    risk_only=True,
    version_note="It depends on the compiler's release, not on the engine's.",
    depends_on=("gpus", "nvcc", "flashinfer_nvcc", "TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"),
    gpu_scenario=GpuScenario(
        broken_with={"ptxas": "bundled"}, fixed_with={"ptxas": "toolkit"}, oldest_gpu=(7, 5), contrast="workaround"
    ),
)
