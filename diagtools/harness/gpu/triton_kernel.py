"""Compile a one-line kernel with the installed Triton, for a GPU that need not be here."""

# Triton evaluates the annotations of a kernel, so it has none.
# mypy: allow-untyped-defs
# ruff: noqa: ANN001, ANN202

from __future__ import annotations

import contextlib
import importlib
import io
import os
import tempfile

triton = importlib.import_module("triton")
tl = importlib.import_module("triton.language")


def _widen(source, target):
    tl.store(target, tl.load(source).to(tl.float32))


def compile_for(capability: int, dtype: str) -> int:
    """Compile a kernel that loads `dtype`, and return the size of its machine code."""
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", capability, 32)
    source = triton.compiler.ASTSource(triton.jit(_widen), {"source": f"*{dtype}", "target": "*fp32"})
    # An earlier success in the user's cache would hide the failure. On an error Triton prints the whole PTX.
    with tempfile.TemporaryDirectory() as cache, contextlib.redirect_stdout(io.StringIO()):
        os.environ["TRITON_CACHE_DIR"] = cache
        return len(triton.compile(source, target=target).asm["cubin"])
