"""Bring the index of a project's history up to date."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from diagtools.engines.engine import Engine
from diagtools.engines.registry import ENGINES, engine_named
from diagtools.upstream.revisions.main_branch import main_branch
from diagtools.upstream.revisions.own_clone import OwnClone
from diagtools.upstream.tracker import changes, commits, items, open_files, patches
from diagtools.upstream.tracker.index_file import compact, index_path, opened
from diagtools.util.errors import InputError
from diagtools.util.text import listing


@dataclass(frozen=True)
class Updated:
    """What an index holds after an update."""

    commits: int
    pull_requests: int  # the merged ones, with their descriptions
    open_pull_requests: int
    issues: int
    new_commits: int
    new_items: int | None  # None if the issues could not all be read
    problem: str | None
    main_branch: str  # the one that was read


def engine_of_repository(named: str) -> Engine:
    """Return the engine that `OWNER/REPO`, its URL or its plain name stands for."""
    if engine := engine_named(named):
        return engine
    raise InputError(f"only {listing(engine.repository for engine in ENGINES)} can be indexed")


def update_index(engine: Engine, clone: Path | None, export: Path | None, *, progress: bool) -> Updated:
    """Add what is new in git, and then on GitHub. `clone` and `export` take their places.

    Whatever was read stays, so a run that was interrupted, or that GitHub stopped, goes on from there the next time.
    """
    if clone and not clone.is_dir():
        raise InputError(f"{clone} is not a folder")
    if export:
        export.open("rb").close()  # fail before the long part
    path = index_path(engine)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            return _update(engine, clone, export, progress)
    except Timeout:
        raise InputError(f"another process is updating the index of {engine.title}") from None


def _update(engine: Engine, clone: Path | None, export: Path | None, progress: bool) -> Updated:
    folder, ours = clone, None
    if folder is None:
        ours = OwnClone(engine, progress=progress)
        ours.update(with_files=True)
        folder = ours.folder
    main = main_branch(folder, engine)
    commits.check_clone(folder, engine, main)
    with opened(engine, to_write=True) as index:
        commits.store_commits(index, folder, main)
        new_commits = patches.store_patches(index, folder, progress=progress)
        open_files.store_owners(index, folder, main.sha)
        new_items, problem = None, None
        try:
            if export:
                new_items = items.store_from_file(index, engine, export, progress=progress)
            else:
                changes.store_changes(index)  # GitHub may take hours, and git alone helps already
                new_items = items.store_from_github(index, engine, progress=progress)
        except InputError as error:
            if export:
                raise
            problem = str(error)
        finally:
            index.rollback()
            changes.store_changes(index)
        try:
            open_files.store_open_files(index, folder, main.sha, ours)
        except InputError as error:
            problem = problem or f"the files of open pull requests could not be read ({error})"
        compact(index)
        counted = ("commits", "items WHERE merged", "open_pulls", "items WHERE NOT is_pull")
        read, merged, waiting, issues = (index.execute(f"SELECT count(*) FROM {one}").fetchone()[0] for one in counted)
        return Updated(read, merged, waiting, issues, new_commits, new_items, problem, main.name)
