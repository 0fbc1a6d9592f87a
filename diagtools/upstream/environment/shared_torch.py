"""The one copy of torch and Triton that every release runs on, whichever it pins."""

from __future__ import annotations

import contextlib
import sysconfig
from pathlib import Path

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import replay_folder, why_lacking
from diagtools.upstream.cached_folder import made_once
from diagtools.upstream.environment.installer import Resolved, install, resolve

TORCH, _TORCHVISION, _TRITON = "2.13.0", "0.28.0", "3.6.0"
# What torch imports. Each release's environment holds them, so that its own pins can choose their versions.
TORCH_REQUIREMENTS = ("filelock", "fsspec", "jinja2", "networkx", "numpy", "pillow", "setuptools", "sympy")
INTERPRETER = sysconfig.get_config_var("SOABI")  # cpython-311-x86_64-linux-gnu


def shared_torch(*, progress: bool) -> Path:
    """Return the folder that holds torch, torchvision and Triton, fetched unless it is cached."""

    def fill(folder: Path) -> None:
        torch, options = _cpu_torch()
        others = resolve([f"torchvision=={_TORCHVISION}", f"triton=={_TRITON}"], options=["--no-deps"])
        install(torch, folder, "torch, once for all releases", progress=progress, options=options)
        install(others, folder, "Triton and torchvision, once for all releases", progress=progress)

    base = replay_folder("base", f"torch-{TORCH}-{INTERPRETER}")
    try:
        return made_once(base, fill)
    except UnavailableError as error:
        raise UnavailableError(f"torch {TORCH} is {why_lacking(base)}, and {error}") from error


def _cpu_torch() -> tuple[dict[str, Resolved], list[str]]:
    """Return the CPU build, and uv's options for it. On Linux only PyTorch's own index has it, and mirrors of that."""
    with contextlib.suppress(UnavailableError):
        return resolve([f"torch=={TORCH}+cpu"], options=["--no-deps"]), []
    from_pytorch = ["--torch-backend", "cpu"]
    return resolve([f"torch=={TORCH}"], options=["--no-deps", *from_pytorch]), from_pytorch
