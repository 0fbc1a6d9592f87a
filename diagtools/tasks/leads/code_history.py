"""What git knows of the crashing code: the pull request that wrote it, its authors, and those that changed it since."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter

from diagtools.engines.versions import release_of
from diagtools.tasks.leads.functions import MODULE, Module
from diagtools.tasks.leads.leads import Change, Newest, Owner, Site
from diagtools.upstream.build import UnavailableError
from diagtools.upstream.revisions.git_folder import PLAIN_DIFF, git
from diagtools.upstream.revisions.repository import Commit, Repository
from diagtools.util.errors import InputError

_MOST_AUTHORS, _AROUND = 3, 12  # lines of a diff on either side of the crashing line
_LOG = ("log", "--first-parent", "--no-renames", "--no-show-signature", "--format=%x00%H %ct %s", *PLAIN_DIFF)
_BLAMED = re.compile(r"(?ms)^([0-9a-f]{40}) \d+ (\d+)[^\n]*\nauthor ([^\n]*)")


def with_history(site: Site, repository: Repository) -> tuple[Site, list[Owner]]:
    """Add what git knows to a site whose function was found, and return its authors. Raises InputError."""
    path = f"{repository.project.source_folder}{site.frame.file}"
    start, main = repository.commit(f"refs/tags/v{site.release}"), repository.main
    if start is None or main is None:
        lacking = "main branch" if start else f"tag for {site.release}"
        raise InputError(f"the git folder of {repository.project.title} has no {lacking}")
    repository.complete_history(path, [start.sha, main])
    written_by, authors = _blamed(site, repository, start.sha, path)
    changes, newest = list[Change](), Newest("main", site.frame.file, has_line=True)
    # A later change to the function is more often not the fix, so these stay out of the reply.
    # A function that moves to another file is not followed: its last change is the one that took it away.
    if not repository.holds(start.sha, main):  # `git log -L` refuses a range with no commit
        changes, newest = _later(site, repository, f"{start.sha}..{main}", path)
    return dataclasses.replace(site, written_by=written_by, changes=(*site.changes, *changes), newest=newest), authors


def _blamed(site: Site, repository: Repository, start: str, path: str) -> tuple[Change | None, list[Owner]]:
    # To follow a file that was moved, git would need every file of that commit.
    follow = ["--no-follow"] if repository.clone and repository.clone.is_partial() else []
    lines = f"-L{site.first_line},+{len(site.source.splitlines())}"
    options = ("--line-porcelain", "-w", "--no-textconv", "--ignore-revs-file=", *follow, lines)
    blamed = _BLAMED.findall(git(repository.folder, "blame", *options, start, "--", path))
    commit = next((repository.commit(sha) for sha, line, _ in blamed if int(line) == site.marked_line), None)
    authors = Counter(author for _, _, author in blamed).most_common(_MOST_AUTHORS)
    owners = [Owner(site.project, author, "blame", site.frame.file, count) for author, count in authors]
    return _change(site, repository, commit, "") if commit else None, owners


def _later(site: Site, repository: Repository, since: str, path: str) -> tuple[list[Change], Newest]:
    """Return the first change to the function, the first to the crashing line, and the state of the main branch."""
    line = _marked_line(site)
    there = _lines_on_main(site, repository, path)
    if there:
        chosen = [f"-L{there.start},{there.stop - 1}:{path}", since]
    else:  # it is gone, so look for the commit that took it away
        name = (site.function or "").rpartition(".")[2]
        mark = line if name == MODULE else f" {name}("
        chosen = ["--patch", f"-S{mark or name}", since, "--", path]
    found = []
    for record in reversed(git(repository.folder, *_LOG, *chosen).split("\0")[1:]):  # the oldest first
        head, _, diff = record.partition("\n")
        sha, time, subject = head.split(" ", 2)
        found.append((Commit(sha, int(time), subject), diff[diff.find("@@") :].rstrip()))
    if not there:
        last = [_change(site, repository, commit, diff) for commit, diff in found[-1:]]
        return [dataclasses.replace(change, file=None) for change in last], Newest("main")
    changes = [_change(site, repository, commit, diff) for commit, diff in found[:1]]
    removing = next(((commit, diff) for commit, diff in found if _takes_away(line, diff)), None)
    if removing and removing != found[0]:
        changes.append(dataclasses.replace(_change(site, repository, *removing), of="line"))
    return changes, Newest("main", site.frame.file, has_line=removing is None if line else None)


def _lines_on_main(site: Site, repository: Repository, path: str) -> range | None:
    if path not in repository.files(repository.main or "", [path]):
        return None
    try:
        functions = Module(git(repository.folder, "cat-file", "blob", f"{repository.main}:{path}")).functions
    except UnavailableError as error:
        raise InputError(str(error)) from error
    for function in functions:
        if function.name == site.function and (function.name != MODULE or function.source == site.source):
            return range(function.first, function.last + 1)
    return None


def _marked_line(site: Site) -> str:
    return site.source.split("\n")[site.marked_line - site.first_line].strip() if site.marked_line else ""


def _takes_away(line: str, diff: str) -> bool:
    signs = Counter(row[:1] for row in diff.split("\n") if row[1:].strip() == line)
    return bool(line) and signs["-"] > signs["+"]


def _change(site: Site, repository: Repository, commit: Commit, diff: str) -> Change:
    holding = git(repository.folder, "tag", "--list", f"--contains={commit.sha}", "v*").split()
    release = min(filter(None, map(release_of, holding)), default=None)
    rows, line = diff.split("\n"), _marked_line(site)
    marked = [at for at, row in enumerate(rows) if line and row[1:].strip() == line]
    changed = [at for at, row in enumerate(rows) if row.startswith(("-", "+"))]
    centre = min(marked or changed, default=0)
    return Change(
        str(release) if release else None,
        file=site.frame.file,
        function=site.function,
        touches_line=_takes_away(line, diff),
        diff=diff,
        excerpt="\n".join(rows[max(0, centre - _AROUND) : centre + _AROUND]),
        commit=commit.sha,
        number=commit.number,
        title=commit.title,
    )
