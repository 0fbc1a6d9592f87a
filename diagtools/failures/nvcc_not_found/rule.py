from diagtools.rules import (
    Assessment,
    Condition,
    Failure,
    Report,
    Scenario,
    Sighting,
    Signature,
    all_hold,
    code,
    may_predict,
)
from diagtools.rules.cuda_versions import torch_cuda
from diagtools.rules.installation import (
    BUILD_FAILED,
    prebuilt_kernels,
    sampler_advice,
    sampler_condition,
    sight_uncaught,
)

# Matches: /bin/sh: 1: /usr/local/cuda/bin/nvcc: not found
NOT_FOUND = Signature(
    "nvcc-not-found",
    (
        *("Could not find nvcc", "nvcc not found and", "nvcc'", "nvcc: not found", "nvcc: No such"),
        *("nvcc: command not", "CUDA_HOME environment variable"),
    ),
    r"Could not find nvcc(?: and default|\.?$)"
    r"|nvcc not found and PyTorch is not built"
    r"|Could not find CUDA installation\. Please set CUDA_HOME"
    r"|CUDA_HOME environment variable is not set\. Please"
    r"|No such file or directory: '(?P<opened>(?:[^'\s]{0,300}/)?nvcc)'"  # Python tried to run it
    r"|/bin/sh: (?:(?:line )?\d{1,4}: )?"  # the shell tried to run it
    r"(?P<run>(?:\S{0,300}/)?nvcc): "
    r"(?:not found|command not found|No such file)",
)


def assess(report: Report) -> Assessment | None:
    seen = sight_uncaught(report, NOT_FOUND, behind=BUILD_FAILED)
    # SGLang's check_env runs nvcc too, and then the shell's line has no error after it.
    if seen and not (seen.match["run"] and seen.error is None and report.environment.place):
        path = seen.match["opened"] or seen.match["run"]
        return Assessment(
            seen=seen,
            details=[f"It tried to run {code(path)}."] if path and "/" in path else [],
            advice=_advice(report, seen),
            values={"nvcc": path},
        )
    system = report.system
    if not (system.fact("flashinfer_nvcc").gap and system.torch_cuda.value and may_predict(report)):
        return None
    # Without flashinfer-cubin, vLLM 0.34.0 notices that nvcc is missing and samples another way.
    falls_back_from = "9999" if system.package("flashinfer-cubin").value else "0.34.0"
    conditions = [
        Condition.absent("There is no nvcc where FlashInfer looks", system.fact("flashinfer_nvcc")),
        Condition.absent("`flashinfer-jit-cache` is not installed", system.package("flashinfer-jit-cache")),
        sampler_condition(report, before=falls_back_from),
    ]
    if not (system.package("flashinfer-python").value and all_hold(conditions)):
        return None
    return Assessment(conditions, _advice(report, None), values={"nvcc": system.fact("flashinfer_nvcc_path").value})


def _advice(report: Report, seen: Sighting | None) -> list[str]:
    built_for, home = torch_cuda(report), report.setting("CUDA_HOME").value
    toolkit = f"the CUDA {built_for} toolkit, like torch's," if built_for else "the CUDA toolkit of torch's version,"
    now = f" It is now {code(home, 80)}." if home else ""
    advice = [f"Install {toolkit} and set `CUDA_HOME` to the folder that contains `bin/nvcc`.{now}"]
    if seen and "PyTorch" in seen.match[0]:
        advice.insert(0, "Install a CUDA build of torch: this one is for the CPU.")
    frames = seen.frames if seen else ()
    # SGLang and DeepGEMM compile kernels of their own, which FlashInfer's packages do not contain.
    if not frames or any(frame.package == "flashinfer" for frame in frames):
        advice.append(f"{prebuilt_kernels(report, 'flashinfer-jit-cache')}; that avoids most of FlashInfer's builds.")
    return advice + sampler_advice(report, seen)


FAILURE = Failure(
    id="nvcc-not-found",
    title="A kernel must be compiled, and there is no nvcc",
    cause="FlashInfer and SGLang compile kernels at first use, which needs the CUDA toolkit and not just the driver.",
    links=(
        "https://github.com/vllm-project/vllm/issues/49497",
        "https://github.com/flashinfer-ai/flashinfer/issues/1919",
        "https://github.com/flashinfer-ai/flashinfer/pull/1948",
    ),
    assess=assess,
    predicts=True,
    signatures=(NOT_FOUND,),
    supersedes=("jit-ninja-build-failed",),
    version_note="vLLM samples with FlashInfer by default from 0.21.0, and can fall back from 0.34.0.",
    scenario=Scenario(
        "flashinfer-python",
        "0.6.13",
        broken_with={"toolkit": False},
        fixed_with={"toolkit": True},
        contrast="workaround",
    ),
    depends_on=("nvcc", "flashinfer_nvcc", "CUDA_HOME", "flashinfer-jit-cache", "VLLM_USE_FLASHINFER_SAMPLER"),
)
