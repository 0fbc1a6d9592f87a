"""An issue with its comments, and a repository's list of issues, from GitHub's REST API."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from diagtools.ingest.read.github_client import A_MINUTE, UnreachableError, connected, has_token
from diagtools.ingest.read.issue_json import comment_sources, issue_sources, time_of
from diagtools.ingest.read.source import Source
from diagtools.util.errors import InputError

# https://github.com/vllm-project/vllm/issues/27655#issuecomment-1
_ISSUE = r"""(?x)
    (?:https?://)? (?:www\.)? github\.com/
    (?P<repository> (?!\.+/)[\w.-]{1,39} / (?!\.+/)[\w.-]{1,100} )  # neither part may be `..`
    /(?:issues|pull)/ (?P<number>\d{1,9})
    (?:[/?\#].*)?
"""
_MOST_PAGES = 30
_AN_HOUR = 3660  # the longest that the hourly limit can last, with a minute for a wrong clock


def fetch_issue(url: str) -> list[Source]:
    """Download an issue and its comments, and return them as the parts of a report."""
    named = re.fullmatch(_ISSUE, url, re.ASCII)
    if named is None:
        raise InputError("only an issue's URL can be read, such as https://github.com/OWNER/REPO/issues/123")
    try:
        return _issue(named, url)
    except UnreachableError as error:
        raise InputError(f"{error}; save the issue's text and pass that") from error


def _issue(named: re.Match[str], url: str) -> list[Source]:
    with connected() as api:
        issue, _ = api.get(f"{api.root}/repos/{named['repository']}/issues/{named['number']}")
        if not isinstance(issue, dict):
            raise InputError("GitHub's answer is not an issue")
        # A moved issue's comments are where it says.
        page = f"{issue.get('comments_url')}?per_page=100" if issue.get("comments") else None
        comments: list[Any] = []
        for _ in range(_MOST_PAGES):
            if page:
                listed, page = api.get(page)
                comments += listed if isinstance(listed, list) else []
    if linked := re.search(r"#issuecomment-(\d{1,18})$", url, re.ASCII):
        comment = next((c for c in comments if isinstance(c, dict) and c.get("id") == int(linked[1])), None)
        if comment is None:
            raise InputError(
                f"that comment is not among the {len(comments):,} that were read; it may have been deleted"
            )
        return comment_sources(issue, comment, f"#{named['number']}")
    notes = (f"Only the first {len(comments):,} comments were read.",) if page else ()
    return issue_sources({**issue, "comments": comments}, f"#{named['number']}", notes)


def list_items(repository: str, since: int) -> Iterator[list[dict[str, Any]]]:
    """Yield pages of the issues and pull requests that were updated at `since` or later, the oldest update first."""
    # With a token the hourly limit is worth waiting for. Without one it allows 60 pages, so hours would follow.
    with connected(_AN_HOUR if has_token() else A_MINUTE) as api:

        def first_page(start: int) -> str:
            query = {"state": "all", "sort": "updated", "direction": "asc", "per_page": "100"}
            if start:  # GitHub's docs say "after" this time, and several items may share a second
                query["since"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start - 1))
            return f"{api.root}/repos/{repository}/issues?{urlencode(query)}"

        url: str | None = first_page(since)
        while url:
            page, url = api.get(url)
            if not isinstance(page, list) or not all(
                isinstance(i, dict) and time_of(i.get("updated_at")) for i in page
            ):
                raise InputError("GitHub's answer is not a list of issues")
            if not page:
                return
            yield page
            # An item that is updated meanwhile shifts the numbered pages, and GitHub refuses those past the 99th.
            # So the list is asked for anew from the last time seen, unless the whole page has that one time.
            if url and (last := time_of(page[-1]["updated_at"]) or 0) > since:
                since, url = last, first_page(last)
