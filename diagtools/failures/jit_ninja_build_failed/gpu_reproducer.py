"""Have FlashInfer build a kernel with this machine's toolkit, laid out as CUDA's pip wheels are."""

from __future__ import annotations

import contextlib
import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from diagtools.harness.gpu.packbits import STAND_IN, build_and_launch
from diagtools.rules import Observation, Sandbox, UnavailableError

if TYPE_CHECKING:
    from diagtools.harness.gpu.rank import Rank


def run(sandbox: Sandbox, rank: Rank, *, extra_ldflags: bool) -> Observation:
    sandbox.stand_in(STAND_IN)
    sandbox.stand_in("a toolkit from pip: links to this machine's own, with `lib` in place of `lib64`")
    find_toolkit = importlib.import_module("flashinfer.jit.cpp_ext").get_cuda_path
    home = _laid_out_as_wheels(Path(find_toolkit()))
    find_toolkit.cache_clear()
    # Apart from the other scenarios' builds, which another toolkit would make stale.
    vars(importlib.import_module("flashinfer.jit.env"))["FLASHINFER_JIT_DIR"] = home / "cached_ops"
    searched = os.environ.get("LIBRARY_PATH", "").split(os.pathsep)
    os.environ.update(
        CUDA_HOME=str(home),
        LIBRARY_PATH=os.pathsep.join(folder for folder in searched if not Path(folder, "libcudart.so").exists()),
        FLASHINFER_EXTRA_LDFLAGS=f"-L{home}/lib -L{home}/lib/stubs" if extra_ldflags else "",
    )
    try:
        build_and_launch()
    except RuntimeError as error:
        if "cannot find -lcudart" not in str(error):
            raise
        return Observation("the kernel compiled, and the linker found no `libcudart.so`", "reported-error", {}, error)
    how = "with `lib` in `FLASHINFER_EXTRA_LDFLAGS`, " if extra_ldflags else ""
    return Observation(f"{how}the kernel was linked and gave the right bits")


def _laid_out_as_wheels(toolkit: Path) -> Path:
    if not (toolkit / "lib64/libcudart.so").exists():
        raise UnavailableError("this machine's own toolkit has no `lib64/libcudart.so` to start from")
    # A lasting place, so that what has been compiled is kept.
    home = Path(os.environ["FLASHINFER_WORKSPACE_BASE"], "toolkit")
    home.mkdir(parents=True, exist_ok=True)
    for name, own in (
        ("bin", "bin"),
        ("include", "include"),
        ("nvvm", "nvvm"),
        ("targets", "targets"),
        ("lib", "lib64"),
    ):
        with contextlib.suppress(FileNotFoundError):
            (home / name).unlink()
        (home / name).symlink_to(toolkit / own)
    return home
