"""The folder of a revision, laid out as an install would be. Nothing of the revision is built or run for it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement

from diagtools.upstream.build import UnavailableError
from diagtools.upstream.cache import replay_folder
from diagtools.upstream.cached_folder import made_once
from diagtools.upstream.environment.file_store import FileStore
from diagtools.upstream.environment.python_copy import (
    PythonCopy,
    is_inside,
    is_wanted,
    python_copy,
    write_about,
    write_metadata,
)
from diagtools.upstream.revisions.requirements import requirements_of, without_new_packages
from diagtools.upstream.revisions.revision import Revision, package_folder, paths_that_run
from diagtools.util.errors import InputError

_MOST_FILES = 50_000  # a real one has 4,000
# A library that the next release no longer has: `CMakeExtension(name="vllm._moe_C")`.
_EXTENSION = re.compile(r'CMakeExtension\(name="((?:\w+\.)+_\w+)"')
_RECIPE = 1  # raise it when a change here must rebuild the cached folders


def files_of(revision: Revision, *, progress: bool = False) -> dict[str, str]:
    """Return the name of the content of each file on which a run depends, by its path in the repository."""
    project = revision.project
    if revision.repository and revision.commit:
        files = revision.repository.files(revision.commit.sha, paths_that_run(project))
    else:
        folder = python_copy(project.package, revision.release, progress=progress).folder
        store = FileStore()
        plain = (path for path in _paths_in(folder, f"{project.name}/") if (folder / path).is_file())
        files = {f"{project.source_folder}{path}": store.put((folder / path).read_bytes()) for path in plain}
    changed = {**files, **revision.changes}
    return {path: blob for path, blob in changed.items() if blob and is_inside(path)}


def texts_of(revision: Revision, blobs: Iterable[str | None]) -> list[str | None]:
    """Return the texts of some of a revision's files, and None for each that is not there."""
    blobs, store = list(blobs), FileStore()
    if revision.repository:
        revision.repository.store(filter(None, blobs))
    contents = (store.read(blob) if blob else None for blob in blobs)
    return [None if content is None else content.decode("utf-8-sig", errors="replace") for content in contents]


def text_of(revision: Revision, blob: str | None) -> str | None:
    """The same for one file."""
    return texts_of(revision, [blob])[0]


def copy_of(revision: Revision, *, progress: bool) -> PythonCopy:
    """Return a revision's copy, made unless it is cached. Commits that differ only in tests or docs share one."""
    project = revision.project
    release = python_copy(project.package, revision.release, progress=progress)
    if revision.is_a_release:
        return release
    try:
        files = files_of(revision)
        if f"{package_folder(project)}__init__.py" not in files:
            raise UnavailableError(f"{revision.name} has no {package_folder(project)}__init__.py")
        if len(files) > _MOST_FILES:
            raise UnavailableError(f"{revision.name} has more than {_MOST_FILES:,} files")
        # Which requirements it may have depends on where it left the main branch.
        left_at = revision.left_main_at.sha if revision.left_main_at else None
        trust = "main" if revision.is_on_main else left_at
        key = hashlib.sha256(json.dumps([_RECIPE, files, trust], sort_keys=True).encode()).hexdigest()[:20]
        folder = replay_folder("releases", f"{project.package}-{release.version}+{key}")
        made_once(folder, lambda into: _fill(into, revision, files, release))
    except InputError as error:
        raise UnavailableError(f"the files of {revision.name} cannot be had ({error})") from error
    return PythonCopy(project.package, release.version, folder, is_a_release=False)


def _fill(folder: Path, revision: Revision, files: dict[str, str], release: PythonCopy) -> None:
    project, store = revision.project, FileStore()
    own = {
        path.removeprefix(project.source_folder): blob
        for path, blob in files.items()
        if path.startswith(package_folder(project))
    }
    # Bytecode would run in the place of the source that a reviewer reads.
    wanted = {path: blob for path, blob in own.items() if is_wanted(path) and not path.endswith(".pyc")}
    lacking = revision.repository.store(wanted.values()) if revision.repository else set()
    for path, blob in wanted.items():
        if blob not in lacking:
            store.link(blob, folder / path)
        elif path.endswith(".py"):
            raise UnavailableError(f"{path} of {revision.name} is too large, or is not in the git folder")
    for parent in {Path(path).parent for path in own}:  # SGLang finds its kernels' sources by their folders
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for path in _paths_in(release.folder, *project.built_paths):
        if (release.folder / path).is_dir():
            (folder / path).mkdir(parents=True, exist_ok=True)
        elif path not in own:
            store.link(store.put((release.folder / path).read_bytes()), folder / path)

    required, refused = _requirements(revision, files, release)
    needs = [f"Requires-Python: {release.pythons}", *(f"Requires-Dist: {one}" for one in required)]
    write_metadata(folder, project.package, release.version, needs)
    extensions = _EXTENSION.findall(text_of(revision, files.get("setup.py")) or "")
    write_about(folder, {*release.compiled_modules, *extensions}, release.uploaded, refused)


def _requirements(
    revision: Revision, files: dict[str, str], release: PythonCopy
) -> tuple[list[Requirement], list[str]]:
    def read_from(listed: dict[str, str]) -> list[Requirement] | None:
        return requirements_of(revision.project, lambda path: text_of(revision, listed.get(path)))

    released = [Requirement(line) for line in release.requirement_lines]
    asked = read_from(files) if revision.commit else None
    if asked is None:
        return released, []
    if revision.is_on_main:
        return [requirement for requirement in asked if not requirement.url], []
    trusted = None
    if revision.repository and revision.left_main_at:
        trusted = read_from(revision.repository.files(revision.left_main_at.sha, paths_that_run(revision.project)[1:]))
    return without_new_packages(asked, trusted or released)


def _paths_in(folder: Path, *starts: str) -> list[str]:
    paths = (path.relative_to(folder).as_posix() for start in starts for path in _under(folder, start))
    return sorted(path for path in paths if "__pycache__" not in path)


def _under(folder: Path, start: str) -> list[Path]:
    return list(folder.glob(f"{start}**/*" if start.endswith("/") else f"{start}*"))
