"""FlashInfer's released JIT code in a scratch folder, apart from this machine's toolkit, GPUs and caches.

For reproducers only: it changes the process for good.
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import torch

from diagtools.harness.sandbox import Sandbox
from diagtools.upstream.build import UnavailableError

_JIT_MODULES = ("env", "core", "cpp_ext", "utils", "sampling", "_cuda_architecture")


@contextlib.contextmanager
def isolated_jit(sandbox: Sandbox, gpu: tuple[int, int]) -> Iterator[Path]:
    """Yield a scratch folder for FlashInfer's JIT. Its warnings and errors go to the sandbox's log."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("CUDA_HOME", "CUDA_PATH"):
            os.environ.pop(name, None)
        os.environ["FLASHINFER_WORKSPACE_BASE"] = scratch
        for companion in ("flashinfer_cubin", "flashinfer_jit_cache"):
            sys.modules[companion] = None  # type: ignore[assignment]  # how Python marks a module as absent
        _stand_in_for_gpu(sandbox, gpu)
        headers = SimpleNamespace(find_include_path=lambda: scratch, find_dlpack_include_path=lambda: scratch)
        sandbox.stand_in_module("tvm_ffi", "`tvm_ffi`, which only names its header folders", libinfo=headers)
        sandbox.use_installed("packaging", "filelock")
        sandbox.allow("flashinfer.version", "flashinfer._build_meta", "flashinfer.compilation_context")
        sandbox.allow(*(f"flashinfer.jit.{module}" for module in _JIT_MODULES))
        logging.getLogger().addHandler(LogKeeper(sandbox, scratch))
        yield Path(scratch)


def stand_in_toolkit(sandbox: Sandbox, folder: Path, version: str) -> Path:
    """Make a stand-in for a CUDA toolkit of this version, and return its nvcc."""
    nvcc = folder / "toolkit" / "bin" / "nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {version}, V{version}.0'\n")
    nvcc.chmod(0o755)
    if not os.access(nvcc, os.X_OK):
        raise UnavailableError("programs cannot be run from the temporary folder; name another in TMPDIR")
    os.environ["CUDA_HOME"] = str(nvcc.parents[1])
    sandbox.stand_in(f"a toolkit in `CUDA_HOME`, whose nvcc only prints its version, {version}")
    return nvcc


def _stand_in_for_gpu(sandbox: Sandbox, capability: tuple[int, int]) -> None:
    vars(torch.cuda).update(
        device_count=lambda: 1,
        get_device_capability=lambda device=None: capability,
        is_initialized=lambda: True,  # else later releases ask NVML, which would find this machine's GPUs
    )
    sandbox.stand_in("one GPU of compute capability {}.{}, as torch would report it".format(*capability))


class LogKeeper(logging.Handler):
    """A logging handler that keeps each line once, without the scratch folder's path."""

    def __init__(self, sandbox: Sandbox, scratch: str | Path) -> None:
        super().__init__(logging.WARNING)
        self._lines, self._scratch = sandbox.log, str(scratch)

    def emit(self, record: logging.LogRecord) -> None:
        """Keep one record."""
        line = f"{record.levelname} {record.getMessage()}".replace(self._scratch, "…")
        if line not in self._lines:
            self._lines.append(line)
