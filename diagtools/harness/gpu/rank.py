"""One rank of a job: `rank.py FOLDER`, which holds job.json and gets this rank's answer.

Run by path, on an interpreter that has torch and perhaps nothing of ours.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import platform
import sys
import time
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parents[2]
# Companions of the user's own FlashInfer. Another release refuses them, or breaks on them.
_FOREIGN = ("flashinfer_cubin", "flashinfer_jit_cache", "cutlass", "cudnn")


@dataclass
class Rank:
    """What a job's function is given."""

    folder: Path
    index: int
    count: int
    compile_seconds: float = 0.0

    def tell(self, progress: str) -> None:
        """Report progress to the parent. Only rank 0 is heard."""
        if self.index == 0:
            with (self.folder / "progress").open("a", encoding="utf-8") as file:
                print(progress, file=file)

    def join(self, backend: str) -> None:
        """Join the other ranks in a torch process group."""
        import torch.distributed

        # A file, so that no port is opened to find each other.
        address = (self.folder / "rendezvous").as_uri()
        torch.distributed.init_process_group(backend, init_method=address, rank=self.index, world_size=self.count)


def main(folder: Path) -> None:
    """Run this rank's part of the job in `folder`, write its answer there, and exit."""
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    rank = Rank(folder, int(os.environ.get("RANK", 0)), job["ranks"])
    sys.path[:] = [
        *job["paths"],
        *(entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent),
    ]
    warnings.simplefilter("ignore")
    spec = importlib.util.spec_from_file_location("diagtools", _PACKAGE / "__init__.py")
    assert spec and spec.loader
    sys.modules["diagtools"] = importlib.util.module_from_spec(spec)
    answer: dict[str, Any] = {}
    try:
        answer["machine"] = _start(job, rank)
    except Exception as error:
        answer["unavailable"] = _lack(error)
    else:
        module, _, function = job["function"].partition(":")
        try:
            answer["value"] = getattr(importlib.import_module(module), function)(rank, **job["arguments"])
        except Exception as error:
            traceback.print_exc()
            answer["failed"] = f"{type(error).__name__}: {error}"
    answer["compile_seconds"] = round(rank.compile_seconds, 1)
    (folder / f"partial-{rank.index}").write_text(json.dumps(answer, default=str), encoding="utf-8")
    (folder / f"partial-{rank.index}").rename(folder / f"answer-{rank.index}")
    if rank.count > 1:
        time.sleep(3600)  # its peers may still need it; the guard ends them all
    os._exit(0)  # clean-up after a CUDA fault can hang


def _start(job: dict[str, Any], rank: Rank) -> dict[str, str]:
    import torch

    machine = {"python": platform.python_version(), "torch": str(torch.__version__)}
    if job["on_cpu"]:
        return machine
    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} cannot use the GPU")
    torch.cuda.set_device(rank.index % torch.cuda.device_count())
    if job["flashinfer"]:
        if job["paths"]:
            sys.modules.update(dict.fromkeys(_FOREIGN))  # type: ignore[arg-type]
        _watch_compiler(importlib.import_module("flashinfer.jit.core"), rank)
    return {**machine, "gpu": torch.cuda.get_device_name()}


def _lack(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"this Python lacks `{error.name}`; the `gpu` extra brings torch and all that FlashInfer needs"
    return f"{type(error).__name__}: {error}"


def _watch_compiler(jit: Any, rank: Rank) -> None:
    """Compiling is timed apart, and announced, since it takes up to minutes."""
    build_and_load = jit.JitSpec.build_and_load

    def watched(spec: Any, *arguments: Any, **options: Any) -> Any:
        if not spec.get_library_path().exists():
            rank.tell(f"compiling {spec.name.partition('_dtype')[0][:48]} (kept for next time)")
        started = time.perf_counter()
        try:
            return build_and_load(spec, *arguments, **options)
        finally:
            rank.compile_seconds += time.perf_counter() - started
            rank.tell("running")

    jit.JitSpec.build_and_load = watched


if __name__ == "__main__":
    main(Path(sys.argv[1]))
