import re

from diagtools.rules import Assessment, Condition, Failure, GpuScenario, Report, Sighting, Signature, code, sight
from diagtools.rules.installation import BUILD_FAILED, prebuilt_kernels, sampler_advice
from diagtools.rules.releases import is_before

# The text after the header's name may be translated into the reporter's language.
# Matches: a.cuh:20:10: fatal error: curand_kernel.h: No such file or directory
_MISSING = Signature(
    "jit-build-lacks",
    ("fatal error: ", "cannot find -l", "cannot open source file", "cc1plus'", "++: not found"),
    r"""(?:fatal error: '?|cannot open source file ")"""  # a header
    r"(?P<header>[\w/+-]{1,120}\.(?:h|hpp|cuh|inl|inc)"
    r"|[a-z_/]{3,40}(?=: No such file))"  # with no extension, such as nv/target
    r"""(?::|' file not found|")"""
    r"|cannot find -l(?P<library>[\w+.-]{0,39}\w)"  # a library
    r"|cannot execute 'cc1plus'|\b[cg]\+\+: not found",  # the C++ compiler
)
# Signs that the build is FlashInfer's.
# Matches: ninja: Entering directory `/cache/flashinfer/90a/cached_ops'
_JIT = Signature(
    "flashinfer-build",
    ("Ninja build failed", "Entering directory", "/flashinfer/data/"),
    r"Ninja build failed"
    r"|Entering directory .{0,300}cached_ops"  # its build folder
    r"|^(?:In file included )?from \S{0,300}/flashinfer/data/",  # its sources
)
_TOOLKIT_HEADER = r"cu(?!tlass|te/)|nv|crt/|cooperative_groups|thrust/"
_SHIPPED_HEADER = r"cutlass/|cute/|flashinfer/|spdlog/|tvm/|dlpack/|tensorrt_llm/"
_COMPLETE = "Point `CUDA_HOME` at a complete CUDA toolkit; runtime images, conda and pip bring only parts of one."


def assess(report: Report) -> Assessment | None:
    seen = sight(report, _MISSING, behind=BUILD_FAILED)
    if seen is None or not _is_flashinfers(report, seen):
        return _predict(report)
    header, library = seen.match["header"], seen.match["library"]
    if header:
        missing, advice = f"the header {code(header)}", _for_header(report, header)
    elif library:
        missing = f"the library {code(f'lib{library}.so')}"
        advice = _for_library(report, library)
    else:
        missing, advice = "the C++ compiler", ["Install g++, or name a C++ compiler in `CXX`."]
    advice += sampler_advice(report, seen)
    if not is_before(report, "flashinfer-python", "0.5.0"):
        advice.append(f"{prebuilt_kernels(report, 'flashinfer-jit-cache')}, to avoid most builds.")
    return Assessment(
        seen=seen,
        details=[f"The build cannot find {missing}."],
        advice=advice,
        values={"header": header, "library": library},
    )


def _predict(report: Report) -> Assessment | None:
    """Only a risk: someone may have added the links that the wheels lack."""
    system = report.system
    nvcc = system.fact("flashinfer_nvcc_path")
    if "-packages/nvidia/" not in (nvcc.value or "") or not system.package("flashinfer-python").value:
        return None
    if system.package("flashinfer-jit-cache").value or report.setting("FLASHINFER_EXTRA_LDFLAGS").value:
        return None
    condition = Condition.present("The toolkit is CUDA's pip wheels, which have no `lib64`", nvcc)
    return Assessment([condition], _for_library(report, "cudart"), values={"header": None, "library": "cudart"})


def _is_flashinfers(report: Report, seen: Sighting) -> bool:
    """Triton's launcher and any source install fail in the same words."""
    packages = [frame.package for frame in seen.frames]
    if "triton" in packages or re.search(r"/tmp\w{1,20}/\w{1,40}\.c:", seen.match.string):
        return False
    in_wrapper = seen.error is not None and _JIT.search(seen.error.headline) is not None
    in_log = any(not quote.survived for quote in report.quoted(_JIT.name))
    return in_wrapper or in_log or "flashinfer" in packages or "/flashinfer/data/" in seen.match.string


def _for_header(report: Report, header: str) -> list[str]:
    if header == "Python.h":
        return ["Install this Python's headers, such as the `python3-dev` package."]
    if re.match(_SHIPPED_HEADER, header):
        return ["Reinstall FlashInfer, which brings that header; a checkout needs its git submodules."]
    if re.match(_TOOLKIT_HEADER, header):
        flags = (
            "If the header is elsewhere, as under `site-packages/nvidia`, set `FLASHINFER_EXTRA_CUDAFLAGS=-I<folder>`."
        )
        return [_COMPLETE] if is_before(report, "flashinfer-python", "0.5.0") else [_COMPLETE, flags]
    if header in ("math.h", "stdlib.h"):
        # `-isystem /usr/include` puts the C headers before the C++ ones that look for them with include_next.
        return ["If nvcc is `/usr/bin/nvcc`, which breaks the include order, point `CUDA_HOME` outside `/usr`."]
    return ["Install the development package that has that header, or name its folder in `CPATH`."]


def _for_library(report: Report, library: str) -> list[str]:
    older = is_before(report, "flashinfer-python", "0.5.0")
    search = "`LIBRARY_PATH=<folder>`" if older else "`FLASHINFER_EXTRA_LDFLAGS=-L<folder>`"
    if library == "cuda":
        return [f"Name the toolkit's `stubs` folder, which contains `libcuda.so`, in {search}."]
    wanted = code(f"lib{library}.so")
    return [
        f"FlashInfer looks in `$CUDA_HOME/lib64` only. Set {search} to a folder with a file named exactly {wanted}.",
        _COMPLETE,
    ]


FAILURE = Failure(
    id="jit-ninja-build-failed",
    title="FlashInfer's JIT build lacks a header or a library",
    cause="FlashInfer compiles a kernel when it is first used, with the toolkit that is on the machine.",
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/4410",
        "https://github.com/flashinfer-ai/flashinfer/issues/5064",
        "https://github.com/vllm-project/vllm/issues/36077",
    ),
    assess=assess,
    predicts=True,
    signatures=(_MISSING, _JIT),
    risk_only=True,
    version_note="It depends on the toolkit, not on the release.",
    depends_on=("flashinfer_nvcc_path", "CUDA_HOME"),
    gpu_scenario=GpuScenario(
        "flashinfer-python",
        "0.6.13",
        broken_with={"extra_ldflags": False},
        fixed_with={"extra_ldflags": True},
        oldest_gpu=(7, 5),
        contrast="workaround",
    ),
)
