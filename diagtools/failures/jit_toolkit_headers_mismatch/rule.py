from diagtools.rules import Assessment, Condition, Failure, Report, Sighting, Signature, holding, may_predict, sight
from diagtools.rules.cuda_versions import cuda_of, torch_cuda
from diagtools.rules.installation import BUILD_FAILED, sampler_advice

HEADERS = Signature(
    "toolkit-headers-mismatch",
    ("toolkit headers are incompatible",),
    r"CUDA compiler and CUDA toolkit headers are incompatible",
)
# Matches: ptxas fatal : Unsupported .version 9.3; current version is '9.0'
ASSEMBLER = Signature(
    "ptxas-older-than-nvvm",
    ("Unsupported .version",),
    r"Unsupported \.version (?P<written>\d{1,2}\.\d); current version is '(?P<known>\d{1,2}\.\d)'",
)


def assess(report: Report) -> Assessment | None:
    seen = sight(report, HEADERS, behind=BUILD_FAILED) or _sight_assembler(report)
    runtime = report.system.package("nvidia-cuda-runtime")
    if seen is None and not (runtime.value and may_predict(report)):
        return None
    headers, nvcc = cuda_of(runtime.value), report.system.package("nvidia-cuda-nvcc")

    def differs(printed: str) -> bool | None:
        compiler = cuda_of(printed)
        return compiler != headers if compiler and headers else None

    differ = Condition.on(f"`nvidia-cuda-nvcc` is not {headers}, as `nvidia-cuda-runtime` is", nvcc, differs)
    conditions = holding(differ)
    if seen is None:
        path = report.system.fact("flashinfer_nvcc_path")
        used = Condition.on(
            "FlashInfer uses that nvcc", path if path.value else report.setting("CUDA_HOME"), _is_from_pip
        )
        if not (differ.holds and used.holds and report.system.package("flashinfer-python").value):
            return None
        conditions.append(used)
    wanted = headers or torch_cuda(report)
    if wanted and wanted.major >= 13:
        pins = " ".join(f"'nvidia-{name}=={wanted}.*'" for name in ("cuda-nvcc", "cuda-crt", "nvvm"))
        from_pip = f"If the toolkit came from pip, match it to the runtime: `pip install {pins}`."
    else:
        from_pip = (
            "If the toolkit came from pip, pin `nvidia-cuda-nvcc`, `nvidia-cuda-crt` and `nvidia-nvvm` to the minor "
            "version of `nvidia-cuda-runtime`."
        )
    whole = "Or point `CUDA_HOME` and `PATH` at one complete toolkit, and take any other off `CPATH`."
    return Assessment(
        seen=seen,
        conditions=conditions,
        advice=[from_pip, whole, *(sampler_advice(report, seen) if seen else ())],
        values={"nvcc": nvcc.value, "runtime": runtime.value},
    )


def _sight_assembler(report: Report) -> Sighting | None:
    """Triton's own ptxas fails with the same words, for another reason."""
    seen = sight(report, ASSEMBLER, behind=BUILD_FAILED)
    if seen is None or seen.error is None:
        return None
    return seen if "ninja" in seen.error.headline.lower() or "nvcc" in seen.error.message else None


def _is_from_pip(path: str) -> bool:
    return "/nvidia/cu1" in path


FAILURE = Failure(
    id="jit-toolkit-headers-mismatch",
    title="The CUDA compiler and its headers are of different versions",
    cause="The toolkit is a mix of releases, usually because torch pins pip's CUDA headers and nothing pins nvcc.",
    links=("https://github.com/flashinfer-ai/flashinfer/issues/3493",),
    assess=assess,
    predicts=True,
    signatures=(HEADERS, ASSEMBLER),
    risk_only=True,
    supersedes=("jit-ninja-build-failed",),
    version_note="No release fixes it: it comes from the installation.",
    why_no_reproducer="it needs nvcc and the headers of a second CUDA toolkit",
    depends_on=("nvidia-cuda-nvcc", "nvidia-cuda-runtime", "flashinfer_nvcc", "CUDA_HOME"),
)
