"""Changes that are in no commit: those in a checkout, and those of a patch."""

from __future__ import annotations

import glob
import os
import tempfile
from pathlib import Path

from diagtools.engines.engine import Engine
from diagtools.upstream.environment.file_store import FileStore, blob_name
from diagtools.upstream.environment.python_copy import LARGEST_FILE, is_inside, is_wanted
from diagtools.upstream.revisions.git_folder import git, git_bytes
from diagtools.upstream.revisions.revision import Revision, package_folder, paths_that_run
from diagtools.upstream.revisions.revision_copy import files_of
from diagtools.util.errors import InputError

LARGEST_PATCH = 20_000_000


def uncommitted(project: Engine, checkout: Path, committed: dict[str, str]) -> dict[str, str | None]:
    """Return the files of a checkout that differ from its commit. New ones count, unless git ignores them."""
    # Not `git status`, which writes to the index and may run the folder's filters.
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths_that_run(project))
    paths = {*committed, *filter(None, os.fsdecode(git_bytes(checkout, *listing)).split("\0"))}
    changes: dict[str, str | None] = {}
    top = checkout.resolve()
    for path in filter(is_wanted, sorted(paths)):
        file = top / path
        if not _is_plain_file(top, path):
            if path in committed:
                changes[path] = None
        elif file.stat().st_size <= LARGEST_FILE and blob_name(content := file.read_bytes()) != committed.get(path):
            changes[path] = FileStore().put(content)
    return changes


def patched(revision: Revision, patch: str, *, progress: bool) -> tuple[dict[str, str | None], list[str]]:
    """Return a revision's changes after a patch, and every path that the patch touches.

    Only its changes to what runs must apply. Raises InputError if they do not.
    """
    project, store = revision.project, FileStore()
    # A release has no files of requirements to change.
    applied = paths_that_run(project) if revision.commit else (package_folder(project),)
    files = files_of(revision, progress=progress)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        git(folder, "init", "--quiet", "--template=")  # or git would look for a repository above it
        touched, options = _touched(folder, patch, applied)
        needed = [path for path in touched if path.startswith(applied) and is_wanted(path)]
        if revision.repository:
            revision.repository.store(files[path] for path in needed if path in files)
        for path in (path for path in needed if path in files):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(store.read(files[path]) or b"")  # not a link, since it is changed
        if needed:
            try:
                only = ("--include=" + glob.escape(path) for path in needed)
                git(folder, "apply", "--whitespace=nowarn", *options, *only, given=patch)
            except InputError as error:
                cause = str(error).removeprefix("git failed: ").removeprefix("error: ")
                raise InputError(f"the patch does not apply to {project.title} {revision.name} ({cause})") from error
        changes: dict[str, str | None] = dict(revision.changes)
        for path in needed:
            changes[path] = store.put((folder / path).read_bytes()) if _is_plain_file(folder, path) else None
    return changes, touched


def _is_plain_file(top: Path, path: str) -> bool:
    """A link, also one among its folders, could show any of the user's files to the run. `top` is a real path."""
    file = top / path
    return file.is_file() and file.resolve() == file


def _touched(folder: Path, patch: str, applied: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the old and new paths in a patch, and git's options for them. It may lack `a/` and `b/`."""
    found: list[tuple[list[str], list[str]]] = []
    for options in (["-p1"], ["-p0"]):
        try:
            counts = [git(folder, "apply", "--numstat", "-z", *way, *options, given=patch) for way in ([], ["-R"])]
        except InputError as error:
            if not found:
                raise InputError(f"the patch cannot be read as a diff ({error})") from error
            continue
        paths = (row.split("\t", 2)[-1] for row in "".join(counts).split("\0") if row)
        found.append(([path for path in dict.fromkeys(paths) if is_inside(path)], options))
    return next((pair for pair in found if any(path.startswith(applied) for path in pair[0])), found[0])
