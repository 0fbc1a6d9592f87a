"""Whether this machine can take a job, asked without starting CUDA in this process."""

from __future__ import annotations

import datetime
import platform
import sys
from functools import cached_property

from diagtools.facts.report import Report
from diagtools.facts.system import Gpu
from diagtools.ingest.collect.answers import Answers
from diagtools.ingest.collect.probe_processes import Children
from diagtools.ingest.collect.start_probes import Probes, time_limit_of
from diagtools.ingest.collect.whole_machine import read_machine
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.gpu_wheels import Target, flashinfer_and_companions, get_wheel, unpacked
from diagtools.util.text import code

_GLANCE_SECONDS = 3


def has_gpu() -> bool:
    """Say whether NVML quickly finds a GPU here."""
    with Children(_GLANCE_SECONDS) as children:
        return bool(Answers(children.probe([sys.executable], "nvml")).get("count"))


def today() -> str:
    """Return today's date in UTC."""
    return datetime.datetime.now(datetime.timezone.utc).date().isoformat()


class Host:
    """This machine as a place to run GPU jobs. It is inspected on first use."""

    def __init__(self, python: str | None, *, progress: bool) -> None:
        self._named_python = python
        self.python = python or sys.executable
        self._progress = progress

    @cached_property
    def _report(self) -> Report:
        with Children(time_limit_of(None, quick=True)) as children:
            return read_machine(Probes(children, quick=True, python=self._named_python), children, self.tell)[0]

    def tell(self, message: str) -> None:
        """Print a line of progress, if progress is shown."""
        if self._progress:
            print(message, file=sys.stderr, flush=True)

    @property
    def gpus(self) -> list[Gpu]:
        """The GPUs that CUDA sees, in its order."""
        system = self._report.system
        order = (system.fact("visible_gpus").value or "").split(",")
        return [gpu for index in order for gpu in system.gpus or () if str(gpu.index) == index]

    @property
    def facts(self) -> dict[str, str]:
        """The driver, nvcc and CPU, for a result to name."""
        system = self._report.system
        facts = {"driver": system.driver.value, "nvcc": system.fact("flashinfer_nvcc").value, "cpu": system.cpu.value}
        return {name: value for name, value in facts.items() if value}

    def require(self, gpus: int, free_mib: int, oldest: tuple[int, int] = (7, 5)) -> None:
        """Raise UnavailableError unless there are enough GPUs that are new enough and have enough free memory."""
        system = self._report.system
        if not self.gpus:
            reason = f" ({code(system.fact('gpus').note)})" if system.gpus is None else ""
            raise UnavailableError(f"no NVIDIA GPU is {'visible' if system.gpus else 'usable'} here{reason}")
        if len(self.gpus) < gpus:
            raise UnavailableError(f"it needs {gpus} GPUs, and this machine shows {len(self.gpus)}")
        for gpu in self.gpus[:gpus]:
            if gpu.capability and gpu.capability < oldest:
                raise UnavailableError(
                    f"it needs compute capability {oldest[0]}.{oldest[1]}, which GPU {gpu.index} lacks"
                )
            if (free := gpu.fact("memory_free_mib").number) is not None and free < free_mib:
                advice = "choose another with CUDA_VISIBLE_DEVICES"
                raise UnavailableError(f"it needs {free_mib:,} MiB, and GPU {gpu.index} has {free:,} free; {advice}")

    def flashinfer_paths(self, version: str) -> list[str]:
        """Fetch and unpack a FlashInfer release, and return the folders to put on sys.path."""
        system = self._report.system
        if system.fact("flashinfer_nvcc").gap:
            raise UnavailableError("FlashInfer compiles its kernels, and finds no nvcc; set CUDA_HOME")
        major, minor = map(int, (system.python.value or platform.python_version()).split(".")[:2])
        target = Target((major, minor), platform.machine())
        wanted = flashinfer_and_companions(version).items()
        return [str(unpacked(get_wheel(*release, target, progress=self._progress))) for release in wanted]
