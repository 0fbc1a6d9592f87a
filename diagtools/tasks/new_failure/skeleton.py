"""Start a failure of one's own from a sample that works."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from string import Template

from diagtools.analysis.matching.catalogue import VARIABLE, find_failure
from diagtools.analysis.matching.vetting import ID
from diagtools.util.errors import InputError
from diagtools.util.scratch_folder import scratch_beside

_FILES = Path(__file__).with_name("skeleton_files")


def new_folder(failure_id: str, parent: str) -> Path:
    """Return where a new failure would go. Raises InputError if its id is unfit, or it is there already."""
    if not re.fullmatch(ID, failure_id):
        raise InputError(f"an id is lower-case words joined by hyphens, such as stale-nfs-cache, not {failure_id!r}")
    if find_failure(failure_id):
        raise InputError(f"there is already a failure called {failure_id}")
    folder = Path(parent).expanduser().resolve() / failure_id.replace("-", "_")
    if os.path.lexists(folder):
        raise InputError(f"{folder} cannot be made: File exists")
    return folder


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make the folder with all of these files, or not at all."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with scratch_beside(folder) as scratch:
            whole = scratch / folder.name
            whole.mkdir()
            for name, content in files.items():
                (whole / name).parent.mkdir(parents=True, exist_ok=True)
                (whole / name).write_bytes(content)
            whole.rename(folder)  # it fails if a folder with files has appeared meanwhile
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}") from error


def make_skeleton(failure_id: str, parent: str) -> Path:
    """Create a sample failure in a new folder inside `parent`, and return that folder. Nothing is overwritten."""
    folder = new_folder(failure_id, parent)
    templates = {file.stem: Template(file.read_text(encoding="utf-8")) for file in _FILES.glob("*.template")}
    write_folder(folder, {name: text.substitute(id=failure_id).encode() for name, text in templates.items()})
    return folder


def commands_to_try(failure_id: str, folder: Path, *, has_reproducer: bool) -> list[str]:
    """Return the indented commands that load a new failure and show it at work."""
    commands = [
        f"export {VARIABLE}={shlex.quote(str(folder.parent))}",
        f"diagtools failures {failure_id} --example | diagtools triage -",
        *([f"diagtools reproduce {failure_id}"] if has_reproducer else []),
    ]
    return [f"  {command}" for command in commands]
