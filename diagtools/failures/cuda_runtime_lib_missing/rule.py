from diagtools.rules import Assessment, Condition, Failure, Report, Signature, code, holding, may_predict
from diagtools.rules.cuda_versions import (
    branch_of,
    builds_for_cuda,
    cuda_in_tag,
    cuda_of,
    default_cuda_major,
    oldest_driver,
    torch_cuda,
)
from diagtools.rules.installation import failed_import, imports_well, sight_import
from diagtools.rules.releases import SERVERS, engine_of, release_of

# TensorFlow and ONNX Runtime print the same words after their own lead-in, and go on without the GPU.
# Matches: ImportError: libcudart.so.13: cannot open shared object file
LIBRARY = Signature(
    "cuda-runtime-missing",
    ("cannot open shared object",),
    r"(?<!dlerror: )(?<!with error: )"  # not those two
    r"(?P<library>lib(?:cudart|nvrtc|cublas|cublasLt)"
    r"\.so\.(?P<major>1\d)(?:\.\d)?)"  # CUDA's major version
    r": +cannot open shared object",
)


def assess(report: Report) -> Assessment | None:
    if seen := sight_import(report, LIBRARY):
        match, tried = seen.match, []
    elif not may_predict(report):
        return None
    elif failed := failed_import(report, LIBRARY):
        match, tried = failed[0], [failed[1]]
    else:
        return _predict(report)
    major = int(match["major"])
    return Assessment(
        seen=seen,
        conditions=[*tried, *holding(_other_major(report, major))],
        advice=_advice(report, major, match["library"]),
        values=_values(report, major, match["library"]),
    )


def _predict(report: Report) -> Assessment | None:
    """Only our collector lists the wheel's build tag, and every runtime that pip has installed."""
    engine, system = engine_of(report), report.system
    version = engine.version.value
    if not (system.from_our_collector and engine.name == "vllm" and release_of(version)):
        return None
    if tag := cuda_in_tag(version):
        major: int | None = tag.major
    elif "+" in (version or ""):
        major = None  # a build tag that names no CUDA
    else:
        major = default_cuda_major("vllm", version)
    if major is None or imports_well(report, engine) or not (differs := _other_major(report, major)).holds:
        return None
    others = ("nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12")
    present = (*map(system.package, others), system.nvcc, system.fact("flashinfer_nvcc"))
    if any(cuda and cuda.major == major for cuda in (cuda_of(fact.value) for fact in present)):
        return None
    library = f"libcudart.so.{major}"
    lacking = Condition(f"No CUDA {major} runtime or toolkit was found", True, origin="measured")
    return Assessment([differs, lacking], _advice(report, major, library), values=_values(report, major, library))


def _other_major(report: Report, major: int) -> Condition:
    built_for, torch = torch_cuda(report), report.system.package("torch")
    question = f"torch is not built for CUDA {major}"
    if built_for is None:
        return Condition(question, None)
    return Condition(question, built_for.major != major, f"CUDA {built_for}", torch.origin, torch.place)


def _values(report: Report, major: int, library: str) -> dict[str, object]:
    built_for = torch_cuda(report)
    return {"library": library, "needs_cuda": major, "torch_cuda": str(built_for) if built_for else None}


def _advice(report: Report, major: int, library: str) -> list[str]:
    engine, built_for = engine_of(report), torch_cuda(report)
    if built_for and built_for.major == major:
        return [
            f"torch is built for CUDA {major} too, so {code(library)} should be in the environment. Put its folder "
            "(under `site-packages/nvidia`) on `LD_LIBRARY_PATH`, or reinstall torch if it is gone."
        ]
    needed, branch = oldest_driver(major), branch_of(report.system.driver.value)
    driver = f", which needs driver {needed} or later" if needed else ""
    move_torch = f"Or install torch's build for CUDA {major}{driver}."
    if built_for is None:
        return [
            f"The library that failed is for CUDA {major}, so install torch's build for CUDA {major}{driver}.",
            f"Or install a build of {engine} for the CUDA that `torch.version.cuda` names.",
        ]
    if default_cuda_major(engine.name, engine.version.value) == built_for.major:
        move_library = (
            f"The default wheel of {engine} is for CUDA {built_for.major}, like this torch. Reinstall the package in "
            f"the traceback's last frame in a build for CUDA {built_for.major}."
        )
    else:
        releases = builds_for_cuda(engine, built_for.major) if built_for.major < major else ""
        move_library = (
            f"Install a build of {engine} for CUDA {built_for.major}: choosing torch's build does not choose the "
            f"engine's.{releases}"
        )
    return [move_library] if needed and branch and branch < needed else [move_library, move_torch]


FAILURE = Failure(
    id="cuda-runtime-lib-missing",
    title="A wheel needs a CUDA runtime that is not installed",
    cause="A library links one major version of CUDA and relies on torch to install it, but this torch does not.",
    links=(
        "https://github.com/vllm-project/vllm/issues/44335",
        "https://github.com/vllm-project/vllm/issues/42338",
        "https://github.com/sgl-project/sglang/issues/29646",
    ),
    assess=assess,
    predicts=True,
    signatures=(LIBRARY,),
    version_note="No release fixes it: it comes from the installation.",
    why_no_reproducer="it needs a whole vLLM wheel, and its fixed path a CUDA build of torch and a driver",
    depends_on=("torch", "torch_cuda", *SERVERS, "LD_LIBRARY_PATH"),
)
