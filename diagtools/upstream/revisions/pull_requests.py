"""The two commits of a pull request: the one before it, and the one with it."""

from __future__ import annotations

import contextlib
import re
from typing import Any, NamedTuple

from diagtools.upstream.revisions.repository import Commit, Repository
from diagtools.util.errors import InputError

_WHOLE_HASH = re.compile(r"[0-9a-f]{40}")
# Where GitHub, and the usual ways to fetch them, keep a pull request's commits.
HEADS = ("refs/pull/{}/head", "refs/remotes/upstream/pr/{}", "refs/remotes/origin/pr/{}", "refs/heads/pr/{}")


class PullRequest(NamedTuple):
    """A merged one is its commit and that commit's parent. An open one is its head, and where that left its base."""

    title: str
    before: Commit
    after: Commit
    is_merged: bool


def find(repository: Repository, number: int) -> PullRequest:
    """Return a pull request. Raises InputError if it cannot be had."""
    if merged := _merged(repository, number):
        return merged
    repository.refresh()
    return _merged(repository, number) or _not_merged(repository, number)


def whole_hash(repository: Repository, start: str) -> str:
    """Return the whole of a commit's hash if GitHub knows it. git can fetch a commit only by that."""
    answer = start if _WHOLE_HASH.fullmatch(start) else str(_ask_github(repository, f"commits/{start}").get("sha"))
    return answer if _WHOLE_HASH.fullmatch(answer) and answer.startswith(start) else start


def _merged(repository: Repository, number: int) -> PullRequest | None:
    line = repository.main_line
    places = [place for place, commit in enumerate(line) if place and commit.number == number]
    if not places:
        return None
    first = last = places[0]  # a later one is a revert or a cherry-pick that kept the subject
    while last + 1 in places:
        last += 1
    return PullRequest(line[last].title, line[first - 1], line[last], is_merged=True)


def _not_merged(repository: Repository, number: int) -> PullRequest:
    title, base = None, repository.main
    if clone := repository.clone:
        name = HEADS[0].format(number)
        try:
            clone.fetch(name, name)  # an earlier copy must not pass for what its author has pushed since
        except InputError as error:
            raise InputError(f"#{number} of {repository.project.repository} cannot be fetched ({error})") from error
        answer = _ask_github(repository, f"pulls/{number}")
        title, target = answer.get("title"), answer.get("base")
        if isinstance(target, dict) and target.get("ref") != "main" and _WHOLE_HASH.fullmatch(str(target.get("sha"))):
            base = target["sha"]
            clone.fetch(target["sha"], f"refs/pull/{number}/base")
    head = next(filter(None, (repository.commit(name.format(number)) for name in HEADS)), None)
    if head is None:
        raise InputError(
            f"the git folder has no #{number}: it is not on main, and its commits are not there; "
            f"run `git fetch origin pull/{number}/head:pr/{number}` there, or leave `--git` out"
        )
    before = repository.merge_base(head.sha, base) if base else None
    if before is None or before == head:
        raise InputError(f"#{number} has no commit of its own on top of the main branch")
    return PullRequest(str(title or head.subject), before, head, is_merged=False)


def _ask_github(repository: Repository, path: str) -> dict[str, Any]:
    """Return GitHub's answer, or nothing. git alone does well enough, and has no rate limit."""
    from diagtools.ingest.read.github_client import connected  # which imports requests

    with contextlib.suppress(InputError), connected(patience=0) as api:
        answer = api.get(f"{api.root}/repos/{repository.project.repository}/{path}")
        return answer if isinstance(answer, dict) else {}
    return {}
