"""Find a project's main branch in a clone, which may be a fork's and may have any branch checked out."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from diagtools.engines.engine import Engine
from diagtools.upstream.revisions.git_folder import git
from diagtools.util.errors import InputError


class MainBranch(NamedTuple):
    """The branch that is read as the project's main branch."""

    name: str
    sha: str
    is_the_projects_own: bool  # it was fetched from the project; any other may be a fork's


def main_branch(folder: Path, engine: Engine) -> MainBranch:
    """Return the main branch of the project's own remote, or else of `origin`, or else the clone's."""
    listed = git(folder, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads/main", "refs/remotes")
    branches = dict(line.split(" ") for line in listed.splitlines())
    own_remotes = _remotes_of(folder, engine)
    # `git remote add` and `git fetch` make no HEAD for the remote.
    own = [f"refs/remotes/{remote}/{branch}" for remote in own_remotes for branch in ("main", "HEAD")]
    if name := next((name for name in own if name in branches), None):
        return MainBranch(name.removeprefix("refs/remotes/"), branches[name], is_the_projects_own=True)
    # A bare clone keeps the branches of `origin` as its own.
    if not_fetched := [remote for remote in own_remotes if remote != "origin"]:
        raise InputError(f"{folder} lacks the project's main branch; run `git fetch --tags {not_fetched[0]}` there")
    for name in ("refs/remotes/origin/main", "refs/remotes/origin/HEAD", "refs/heads/main"):
        if name in branches:
            return MainBranch(name.split("/", 2)[2], branches[name], is_the_projects_own=False)
    return MainBranch("HEAD", git(folder, "rev-parse", "HEAD").strip(), is_the_projects_own=False)


def _remotes_of(folder: Path, engine: Engine) -> list[str]:
    """The remotes that have the project's address. If none has, `upstream` is taken for a mirror of it."""
    addresses = dict(re.findall(r"(?m)^(\S+)\t(.*) \(fetch\)", git(folder, "remote", "--verbose")))
    is_the_project = re.compile(rf"[:/]{engine.repository}(?:\.git)?/*$", re.IGNORECASE)
    by_address = [remote for remote, address in addresses.items() if is_the_project.search(address)]
    return by_address or [remote for remote in addresses if remote == "upstream"]
