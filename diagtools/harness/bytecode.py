"""Compile a cached release's file once. Standard library only."""

from __future__ import annotations

import importlib.util
import marshal
import sys
from pathlib import Path
from types import CodeType

from diagtools.upstream.build import Build
from diagtools.upstream.small_files import keep, kept


def compiled(build: Build, file: str, source: str) -> CodeType:
    """Return a file's code object. It is cached by name and text, so releases share what they have in common."""
    archive = Path(build.location)
    if not archive.is_file():  # the user's own build, beside which we write nothing
        return compile(source, file, "exec", dont_inherit=True)
    name = importlib.util.source_hash(f"{file}\n{sys.flags.optimize}\n{source}".encode()).hex()
    stored = archive.parents[1] / "bytecode" / f"{name}.{sys.implementation.cache_tag}"
    if content := kept(stored):
        code: CodeType = marshal.loads(content)
        return code
    fresh = compile(source, file, "exec", dont_inherit=True)
    keep(stored, marshal.dumps(fresh))
    return fresh
