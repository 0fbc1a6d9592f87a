"""Run timings on this machine's GPUs, or fall back on their recordings."""

from __future__ import annotations

import os
from collections.abc import Sequence

from diagtools.facts.redact import Redactor
from diagtools.tasks.bench.subjects import ALLREDUCE, FLASHINFER, SUBJECTS, Subject, get_subject
from diagtools.tasks.bench.timing import Row, Timing, recorded_timing
from diagtools.tasks.gpu.gpu_host import Host, today
from diagtools.tasks.gpu.jobs import TIME_LIMIT, Job, run_job
from diagtools.tasks.reproduce.pythons import checked_python
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import using_cache
from diagtools.util.errors import InputError, checked_time_limit
from diagtools.util.text import code

_HOPPER = (9, 0)
_GROUP_SIZES = (8, 4, 2)
_GPU_TOKENS, _CPU_TOKENS = [1, 4, 16, 64, 256, 1024, 4096], [1, 4, 16, 64]


@using_cache()
def run_timings(
    names: str | Sequence[str] = (),
    *,
    cpu_ranks: int | None = None,
    python: str | None = None,
    time_limit: float | None = None,
    redact: bool = True,
    progress: bool = False,
) -> list[Timing]:
    """Run the named timings, or all of them, and return the results.

    A timing that cannot run here gives its recording, if it has one.
    `cpu_ranks` runs the all-reduce harness on that many gloo ranks.
    """
    chosen = [get_subject(name) for name in dict.fromkeys([names] if isinstance(names, str) else names)]
    if cpu_ranks is not None and not 2 <= cpu_ranks <= 16:
        raise InputError("--cpu-ranks takes 2 to 16")
    python = python or os.environ.get("DIAGTOOLS_PYTHON")
    host = Host(checked_python(python) if python else None, progress=progress)
    limit = checked_time_limit(time_limit) or TIME_LIMIT
    timings = []
    for subject in chosen or SUBJECTS:
        try:
            timings.append(_run(subject, _jobs(subject, host, cpu_ranks), host, limit))
        except UnavailableError as error:
            timings.append(recorded_timing(subject.id, str(error)))
    return Redactor().data(timings) if redact else timings


def _jobs(subject: Subject, host: Host, cpu_ranks: int | None) -> list[Job]:
    function = f"diagtools.harness.timings.{subject.module}:measure"
    if subject.id != ALLREDUCE:
        if subject.needs_flashinfer:
            host.require(1, subject.free_mib, _HOPPER)
        else:
            host.require(1, subject.free_mib)
        paths = host.flashinfer_paths(FLASHINFER) if subject.needs_flashinfer else ()
        return [Job(subject.id, function, flashinfer=subject.needs_flashinfer, paths=paths)]
    if cpu_ranks:
        arguments = {"variant": "unfused", "sizes": _CPU_TOKENS, "device": "cpu"}
        return [Job(subject.id, function, arguments, flashinfer=False, ranks=cpu_ranks, torchrun=True, on_cpu=True)]
    # Never two ranks on one GPU: these kernels spin while they wait for each other.
    ranks = next((size for size in _GROUP_SIZES if size <= len(host.gpus)), 2)
    host.require(ranks, subject.free_mib, _HOPPER)
    paths = host.flashinfer_paths(FLASHINFER)
    # One job for each variant, so that a hang or a crash loses only that variant's figures.
    return [
        Job(
            f"{subject.id}, {variant}",
            function,
            {"variant": variant, "sizes": _GPU_TOKENS, "device": "cuda"},
            paths=paths,
            ranks=ranks,
            torchrun=True,
        )
        for variant in ("unfused", "trtllm", "mnnvl")
    ]


def _run(subject: Subject, jobs: list[Job], host: Host, time_limit: float) -> Timing:
    first, rows, compiling = jobs[0], [], 0.0
    card: dict[str, float] = {}
    machine = {"cpu": host.facts.get("cpu", "unknown")} if first.on_cpu else {"gpu": host.gpus[0].name, **host.facts}
    for job in jobs:
        answer = run_job(job, host.python, time_limit, host.tell)
        machine |= answer.machine
        compiling += answer.compile_seconds or 0
        if answer.trouble:
            last_words = f", after writing {code(answer.output[-1])}" if answer.output else ""
            rows.append(Row(job.arguments.get("variant", "all"), reason=answer.trouble + last_words, wrong=True))
        else:
            rows += [Row(**row) for row in answer.value["rows"]]
            card |= answer.value.get("card", {})
    if first.on_cpu:
        rows += [Row(variant, reason="it needs GPUs") for variant in ("trtllm", "mnnvl")]
    if first.ranks > 1:
        machine["ranks"] = str(first.ranks)
    return Timing(
        subject.id,
        "cpu" if first.on_cpu else "hardware",
        machine=machine,
        date=today(),
        packages={"flashinfer-python": FLASHINFER} if first.paths else {},
        compile_seconds=round(compiling, 1) if first.paths else None,
        card=card,
        rows=tuple(rows),
    )
