"""Check an output path before the work starts, and write it whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from diagtools.errors import InputError

SUFFIXES = (".ipynb", ".html", ".md")


def checked_output(name: str, inputs: Sequence[str] = (), *, any_suffix: bool = False) -> Path:
    path = Path(name)
    if path.suffix.lower() not in SUFFIXES and not any_suffix:
        raise InputError(f"cannot tell the format of {name}: its name must end in .ipynb, .html or .md")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {name}: there is no folder {path.parent}")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {name}: {'it is a folder' if path.is_dir() else 'permission denied'}")
    if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
        raise InputError(f"{name} is also an input, and would be overwritten")
    return path


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def write_whole(path: Path, content: str | bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content if isinstance(content, bytes) else content.encode(errors="replace"))
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
