"""An issue with its comments, and a repository's list of issues, from GitHub's REST API."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from itertools import islice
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
# With a token the hourly limit is worth waiting for. Without one it allows 60 pages, so hours would follow.
_PATIENCE_WITH_A_TOKEN, _PATIENCE_WITHOUT = 120 * A_MINUTE, 8 * A_MINUTE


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
        issue = api.get(f"{api.root}/repos/{named['repository']}/issues/{named['number']}")
        if not isinstance(issue, dict):
            raise InputError("GitHub's answer is not an issue")
        comments: list[Any] = []
        has_more = False
        if issue.get("comments"):
            pages = api.pages(f"{issue.get('comments_url')}?per_page=100")  # a moved issue's are where it says
            for listed, another_follows in islice(pages, _MOST_PAGES):
                if isinstance(listed, list):
                    comments += listed
                has_more = another_follows
    if linked := re.search(r"#issuecomment-(\d{1,18})$", url, re.ASCII):
        comment = next((c for c in comments if isinstance(c, dict) and c.get("id") == int(linked[1])), None)
        if comment is None:
            raise InputError(
                f"that comment is not among the {len(comments):,} that were read; it may have been deleted"
            )
        return comment_sources(issue, comment, f"#{named['number']}")
    notes = (f"Only the first {len(comments):,} comments were read.",) if has_more else ()
    return issue_sources({**issue, "comments": comments}, f"#{named['number']}", notes, files_follow=True)


def list_items(repository: str, since: int, state: str = "all") -> Iterator[list[Any]]:
    """Yield pages of the issues and pull requests that were updated after `since`, roughly the oldest update first."""
    query = {"state": state, "sort": "updated", "direction": "asc", "per_page": "100"}
    if since > 0:
        query["since"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(since))
    with connected(_PATIENCE_WITH_A_TOKEN if has_token() else _PATIENCE_WITHOUT) as api:
        # The link to the next page has a cursor, so an item that is updated meanwhile shifts nothing.
        for page, _ in api.pages(f"{api.root}/repos/{repository}/issues?{urlencode(query)}"):
            if not (isinstance(page, list) and all(map(_is_an_item, page))):
                raise InputError("GitHub's answer is not a list of issues")
            if page:
                yield page


def _is_an_item(item: Any) -> bool:
    return isinstance(item, dict) and bool(time_of(item.get("updated_at")))
