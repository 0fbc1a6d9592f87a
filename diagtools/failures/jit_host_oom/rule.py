import math
import re

from diagtools.rules import (
    Assessment,
    Condition,
    Failure,
    Report,
    Signature,
    all_hold,
    gpu_condition,
    may_predict,
    sight,
)
from diagtools.rules.installation import BUILD_FAILED, prebuilt_kernels

KILLED = Signature(
    "compiler-killed",
    ("[code=137]", "died due to signal 9", "Killed signal terminated program"),
    r"FAILED: \[code=137\]|'\w{2,20}' died due to signal 9\b|Killed signal terminated program \w",
)
# What one nvcc is reported to take for a CUTLASS kernel.
_LEAST_GIB, _MOST_GIB = 3, 8
_SAFE_JOBS = 4


def assess(report: Report) -> Assessment | None:
    seen = sight(report, KILLED, behind=BUILD_FAILED)
    memory, jobs = _memory_gib(report), _jobs(report)
    conditions = []
    if seen is None:
        system = report.system
        if not (memory and jobs and jobs * _LEAST_GIB > memory and system.torch_cuda.value and may_predict(report)):
            return None
        conditions = [
            Condition("The compilers may need more memory than there is", True, f"{jobs} jobs, {memory} GiB"),
            Condition.absent("`flashinfer-jit-cache` is not installed", system.package("flashinfer-jit-cache")),
            gpu_condition(report, "The GPU is Blackwell, which has the large builds", 10, 12),
        ]
        if not (system.package("flashinfer-python").value and all_hold(conditions)):
            return None
    # Half is left to the engine, which is running while the kernels are built.
    fitting = min(memory // 2 // _MOST_GIB, 16) if memory else _SAFE_JOBS
    fitting = max(1, min(fitting, jobs // 2) if jobs else fitting)
    basis = f"{memory} GiB of memory, and " if memory else ""
    advice = [f"Set `MAX_JOBS={fitting}`: {basis}each nvcc is reported to take {_LEAST_GIB} to {_MOST_GIB} GiB."]
    if jobs == 1:
        advice = ["Give the machine or the container more memory: the build already runs one job at a time."]
    if seen is None or "flashinfer" in seen.match.string + (seen.error.message if seen.error else ""):
        advice.append(f"{prebuilt_kernels(report, 'flashinfer-jit-cache')}; that avoids most builds.")
    return Assessment(
        seen=seen,
        conditions=conditions,
        advice=advice,
        cautions=["The log shows only that the compiler was killed; `dmesg` says if memory ran out."] if seen else [],
        values={"max_jobs": fitting, "memory_gib": memory},
    )


def _memory_gib(report: Report) -> int | None:
    sizes = (report.system.fact(key).number for key in ("host_memory_mib", "memory_limit_mib"))
    return min((size // 1024 for size in sizes if size), default=None)


def _jobs(report: Report) -> int | None:
    """Return the number of build jobs: `MAX_JOBS`, or else one for each core that the container is given."""
    cores = report.system.fact("cpu_limit").value or ""
    by_default = math.ceil(float(cores)) if re.fullmatch(r"\d{1,5}(?:\.\d{1,20})?", cores) else None
    return report.setting("MAX_JOBS").number or by_default


FAILURE = Failure(
    id="jit-host-oom",
    title="A kernel build ran out of host memory",
    cause="ninja starts a compiler for every core, whatever the memory, and Linux kills some of them.",
    links=(
        "https://github.com/flashinfer-ai/flashinfer/issues/3634",
        "https://github.com/flashinfer-ai/flashinfer/issues/3030",
    ),
    assess=assess,
    predicts=True,
    signatures=(KILLED,),
    risk_only=True,
    supersedes=("jit-ninja-build-failed",),
    version_note="FlashInfer sets no limit of its own, up to 0.7.8.",
    why_no_reproducer="it would have to exhaust the memory of the machine that runs it",
    depends_on=("MAX_JOBS", "memory_limit_mib", "cpu_limit", "flashinfer-jit-cache"),
)
