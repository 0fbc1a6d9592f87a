"""Bytecode that is kept by a file's content, so that a new commit compiles only what it changed.

A run only reads it. Run by path, with a list of files and a folder, this writes it. Standard library only.
"""

from __future__ import annotations

import _imp
import contextlib
import hashlib
import importlib.machinery
import marshal
import os
import sys
import types
import zlib
from pathlib import Path
from typing import Any


def use(folder: str) -> None:
    """Import from the bytecode in `folder`. List each file that is loaded, and each that had to be compiled."""
    loaders = importlib.machinery.SourceFileLoader
    usual, compile_source = loaders.get_code, loaders.source_to_code
    loaded, compiled = (os.open(Path.home() / name, os.O_WRONLY | os.O_APPEND) for name in ("loaded", "compiled"))

    def source_to_code(loader: Any, data: Any, path: Any, **options: Any) -> types.CodeType:
        if code := _stored(f"{folder}/{_name_of(data)}"):
            vars(_imp)["_fix_co_filename"](code, path)  # as importlib does for a file that was moved
            return code
        os.write(compiled, os.fsencode(path) + b"\n")
        return compile_source(loader, data, path, **options)

    # Python checks only a bytecode file's header, and leaves a cut file behind when the disk is full.
    def get_code(loader: Any, name: str) -> types.CodeType | None:
        os.write(loaded, os.fsencode(loader.path) + b"\n")
        try:
            return usual(loader, name)
        except (EOFError, ValueError, TypeError, ImportError):
            return source_to_code(loader, loader.get_data(loader.path), loader.path)

    for name, function in {"get_code": get_code, "source_to_code": source_to_code}.items():
        setattr(loaders, name, function)


def _name_of(source: bytes) -> str:
    # Not importlib's hash of 64 bits, for which a pull request could make a twin of another commit's file.
    return f"{hashlib.sha256(source).hexdigest()[:40]}.{sys.implementation.cache_tag}"


def _stored(path: str) -> types.CodeType | None:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (this runs for every import)
            content = memoryview(file.read())
    except OSError:
        return None
    is_whole = len(content) > 4 and content[:4] == _checksum(content[4:])
    return marshal.loads(content[4:]) if is_whole else None


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "big")


def _compile(listing: Path, folder: Path) -> None:
    for name in listing.read_bytes().splitlines():
        with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            source = Path(os.fsdecode(name)).read_bytes()
            content = marshal.dumps(compile(source, "", "exec", dont_inherit=True))
            (folder / _name_of(source)).write_bytes(_checksum(content) + content)


if __name__ == "__main__":
    _compile(Path(sys.argv[1]), Path(sys.argv[2]))
