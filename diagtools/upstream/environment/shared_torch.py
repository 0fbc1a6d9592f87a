"""The one copy of torch and Triton that every release runs on, whichever it pins."""

from __future__ import annotations

import contextlib
from pathlib import Path

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import replay_folder, why_lacking
from diagtools.upstream.cached_folder import made_once
from diagtools.upstream.environment.installer import Resolved, install, resolve
from diagtools.upstream.environment.interpreter import Interpreter

TORCH, _TORCHVISION, _TRITON = "2.13.0", "0.28.0", "3.6.0"
# What torch imports. Each release's environment holds them, so that its own pins can choose their versions.
TORCH_REQUIREMENTS = ("filelock", "fsspec", "jinja2", "networkx", "numpy", "pillow", "setuptools", "sympy")


def shared_torch(python: Interpreter, *, progress: bool, with_cuda: bool = False) -> Path:
    """Return the folder that holds torch, torchvision and Triton, fetched unless it is cached."""

    def fill(folder: Path) -> None:
        torch, options = (_cuda_torch(python), []) if with_cuda else _cpu_torch(python)
        others = resolve([f"torchvision=={_TORCHVISION}", f"triton=={_TRITON}"], python, options=["--no-deps"])
        install(torch, python, folder, "torch, once for all releases", progress=progress, options=options)
        install(others, python, folder, "Triton and torchvision, once for all releases", progress=progress)

    base = replay_folder("base", f"torch-{TORCH}{'-cuda' if with_cuda else ''}-{python.abi}")
    try:
        return made_once(base, fill)
    except UnavailableError as error:
        raise UnavailableError(
            f"torch {TORCH} for Python {python.minor} is {why_lacking(base)}, and {error}"
        ) from error


def _cuda_torch(python: Interpreter) -> dict[str, Resolved]:
    """Return the usual build, with the libraries without which it does not load."""
    needed = resolve([f"torch=={TORCH}"], python)
    return {name: package for name, package in needed.items() if name == "torch" or name.startswith("nvidia-")}


def _cpu_torch(python: Interpreter) -> tuple[dict[str, Resolved], list[str]]:
    """Return the CPU build, and uv's options for it. On Linux only PyTorch's own index has it, and mirrors of that."""
    with contextlib.suppress(UnavailableError):
        return resolve([f"torch=={TORCH}+cpu"], python, options=["--no-deps"]), []
    from_pytorch = ["--torch-backend", "cpu"]
    return resolve([f"torch=={TORCH}"], python, options=["--no-deps", *from_pytorch]), from_pytorch
