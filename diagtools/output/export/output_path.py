"""Check an output path before the work starts, and write it whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from diagtools.util.errors import InputError
from diagtools.util.scratch_folder import scratch_beside

SUFFIXES = (".ipynb", ".html", ".md")


def checked_output(name: str, inputs: Sequence[str] = (), *, any_suffix: bool = False) -> Path:
    """Return the path of an output file. Raise `InputError` for an unknown suffix, an input or an unwritable path."""
    path = Path(name)
    if path.suffix.lower() not in SUFFIXES and not any_suffix:
        raise InputError(f"cannot tell the format of {name}: its name must end in .ipynb, .html or .md")
    with _explained(path):
        if path.is_dir():
            raise InputError(f"cannot write {name}: it is a folder")
        folder = Path(os.path.realpath(path)).parent
        if not path.exists() and not folder.is_dir():
            raise InputError(f"cannot write {name}: there is no folder {folder if path.is_symlink() else path.parent}")
        if (path.exists() and not os.access(path, os.W_OK)) or not (_is_stream(path) or os.access(folder, os.W_OK)):
            raise InputError(f"cannot write {name}: permission denied")
        if path.is_file() and any(is_same_file(path, given) for given in inputs):
            raise InputError(f"{name} is also an input, and would be overwritten")
    return path


def is_same_file(path: Path, given: str) -> bool:
    """Return whether `path` is the input `given`. That may be `-`, since a shell can open a file as standard input."""
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()) if given == "-" else Path(given).stat())
    except (OSError, ValueError, AttributeError):  # a URL, or a closed standard input
        return False


def is_notebook(path: Path) -> bool:
    """Return whether the name ends in `.ipynb`."""
    return path.suffix.lower() == ".ipynb"


def write_output(path: Path, content: str) -> None:
    """Write text to a file, so that the file is either complete or unchanged."""
    with writing(path) as file:
        file.write(content.encode(errors="replace"))


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for writing, which replaces the old file only when it is complete.

    It keeps the old file's mode. A link is followed, and a pipe is written to directly.
    """
    with _explained(path):
        if _is_stream(path):
            with path.open("wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        # The writer may take minutes. A file with no name goes with its process, even if that is killed.
        with tempfile.TemporaryFile(dir=target.parent) as content:
            yield content
            content.seek(0)
            _replace(target, content)


def _replace(target: Path, content: IO[bytes]) -> None:
    with scratch_beside(target) as scratch:
        whole = scratch / "whole"
        with whole.open("wb") as file:
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave an empty file in the old one's place
        if target.exists():
            whole.chmod(stat.S_IMODE(target.stat().st_mode))
        whole.replace(target)


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {(error.strerror or str(error)).lower()}") from error
