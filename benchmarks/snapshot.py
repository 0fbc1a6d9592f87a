"""Read the public snapshot of SGLang's closed issues and pull requests, from a git folder of it."""

from __future__ import annotations

import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.past import Item
from diagtools.upstream.revisions.git_folder import git, git_bytes

_FOLDER = "sgl-project-sglang-closed-issues-prs/"
_ITEMS = re.compile(rf"{_FOLDER}api-pages/closed-issues-and-prs-page-")
_COMMENTS = re.compile(rf"{_FOLDER}(?:comment-pages/|comment-updated-segment-pages/|item-comment-pages/issue-)")
_KEPT = ("number", "title", "body", "state", "html_url", "pull_request", "created_at", "updated_at", "closed_at")


def read_items(snapshot: Path) -> list[Item]:
    """Return the issues and pull requests, in the shape of GitHub's list of issues."""
    items = {
        item["number"]: {key: item[key] for key in _KEPT if key in item} | _author(item)
        for item in _listed(snapshot, _ITEMS)
    }
    return [items[number] for number in sorted(items)]


def read_comments(snapshot: Path) -> dict[int, list[Item]]:
    """Return each issue's comments, the oldest first."""
    by_issue: dict[int, dict[int, Item]] = defaultdict(dict)
    for comment in _listed(snapshot, _COMMENTS):
        kept = {"body": comment["body"], "created_at": comment["created_at"]} | _author(comment)
        by_issue[int(comment["issue_url"].rpartition("/")[2])][comment["id"]] = kept
    return {number: [comments[key] for key in sorted(comments)] for number, comments in by_issue.items()}


def _author(post: Item) -> Item:
    return {"user": {key: (post.get("user") or {}).get(key) for key in ("login", "type")}}


def _listed(snapshot: Path, pages: re.Pattern[str]) -> Iterator[Item]:
    for path in git(snapshot, "ls-tree", "-r", "--name-only", "HEAD").splitlines():
        if pages.search(path) and path.endswith(".json.gz"):
            yield from json.loads(gzip.decompress(git_bytes(snapshot, "cat-file", "blob", f"HEAD:{path}")))["items"]
