"""Have Triton build a C module, with or without a compiler on PATH."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from diagtools.rules import Observation, Sandbox, UnavailableError, call_with_known


def run(sandbox: Sandbox, compiler: bool) -> Observation:
    if compiler and not (shutil.which("gcc") or shutil.which("clang")):
        raise UnavailableError("this machine has neither gcc nor clang")
    build = sandbox.load("triton.runtime.build")
    os.environ.pop("CC", None)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "launcher.c")
        source.write_text("int launch(void) { return 0; }\n")
        sandbox.stand_in("one line of C in place of Triton's launcher, which also needs `Python.h` and `libcuda`")
        if not compiler:
            os.environ["PATH"] = scratch
            sandbox.stand_in("a `PATH` with no compiler on it")
        nothing: dict[str, list[str]] = {key: [] for key in ("library_dirs", "include_dirs", "libraries", "ccflags")}
        try:
            library = call_with_known(build._build, name="launcher", src=str(source), srcdir=scratch, **nothing)
        except RuntimeError as error:
            if "Failed to find C compiler" not in str(error):
                raise
            return Observation("Triton found no C compiler", "reported-error", {}, error)
        return Observation("Triton compiled the module", None, {"bytes": Path(library).stat().st_size})
