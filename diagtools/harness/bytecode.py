"""Compile a cached release's file once. Standard library only."""

from __future__ import annotations

import contextlib
import importlib.util
import marshal
import os
import sys
from pathlib import Path
from types import CodeType

from diagtools.upstream.build import Build


def compiled(build: Build, file: str, source: str) -> CodeType:
    """Return a file's code object. It is cached by name and text, so releases share what they have in common."""
    archive = Path(build.location)
    if not archive.is_file():  # the user's own build, beside which we write nothing
        return compile(source, file, "exec", dont_inherit=True)
    name = importlib.util.source_hash(f"{file}\n{sys.flags.optimize}\n{source}".encode()).hex()
    kept = archive.parents[1] / "bytecode" / f"{name}.{sys.implementation.cache_tag}"
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        if isinstance(code := marshal.loads(kept.read_bytes()), CodeType):
            return code
    fresh = compile(source, file, "exec", dont_inherit=True)
    with contextlib.suppress(OSError):
        kept.parent.mkdir(exist_ok=True)
        partial = kept.with_suffix(f".{os.getpid()}")
        partial.write_bytes(marshal.dumps(fresh))
        partial.replace(kept)
    return fresh
