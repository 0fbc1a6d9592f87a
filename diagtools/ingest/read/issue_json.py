"""An issue as GitHub's API or `gh issue list --json` gives it."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any

from diagtools.engines.registry import REPOSITORIES
from diagtools.facts.opening import Opening
from diagtools.ingest.read.source import Source
from diagtools.ingest.read.stored_facts import as_json_object

_ATTACHED = re.compile(
    r"https://github\.com(/(?:user-attachments|\w[\w.-]{0,38}/\w[\w.-]{0,99})/files/\d{1,12}/\w[\w.%+~-]{0,200})",
    re.ASCII,
)


def attached_to(sources: Iterable[Source]) -> list[str]:
    """Return the path on GitHub of each file in the reporter's own posts."""
    found = (path.rstrip(".") for source in sources if not source.post for path in _ATTACHED.findall(source.text))
    return list(dict.fromkeys(found))


def opened_if_an_issue(source: Source) -> list[Source]:
    """Return the issue's text if a source is the JSON of an issue or of a webhook's event, and else the source."""
    document: Any = {}
    if (inside := as_json_object(source.text)) and '"body"' in inside:
        with contextlib.suppress(ValueError, RecursionError):
            document = json.loads(inside)
    about = (document.get(key) for key in ("issue", "pull_request", "discussion"))
    issue = next((found for found in about if isinstance(found, dict) and "body" in found), document)
    if not (isinstance(issue.get("title"), str) or "comments" in issue) or "body" not in issue:
        return [source]
    if isinstance(document.get("comment"), dict):
        return comment_sources(issue, document["comment"], source.name)
    return issue_sources(issue, source.name)


def comment_sources(issue: dict[str, Any], comment: dict[str, Any], name: str) -> list[Source]:
    """Return one comment as the report.

    The opening post describes the same machine only if the same person wrote it.
    """
    reporter = _author(issue).get("login")
    is_own = reporter is not None and _author(comment).get("login") == reporter
    note = "The report is one comment" + (
        ", with its author's opening post." if is_own else ", and not the whole issue."
    )
    sources = [Source(f"{name} comment", _text(comment, "body"), post=0, notes=(note,))]
    return [*sources, Source(name, _text(issue, "body"), post=0)] if is_own else sources


def issue_sources(
    issue: dict[str, Any], name: str, notes: tuple[str, ...] = (), *, files_follow: bool = False
) -> list[Source]:
    """Return an issue and its comments as the parts of a report.

    What the reporter adds later is part of the report. Anyone else's comment is a post of its own.
    """
    reporter, listed = _author(issue).get("login"), issue.get("comments")
    comments, last_post = [], None
    for number, comment in enumerate(listed if isinstance(listed, list) else (), start=1):
        author = _author(comment) if isinstance(comment, dict) else {"type": "Bot"}
        if author.get("type") != "Bot" and author.get("login") != "github-actions" and _text(comment, "body"):
            is_own = reporter is not None and author.get("login") == reporter
            last_post = _created(comment) if is_own else last_post
            comments.append(Source(f"{name} comment {number}", _text(comment, "body"), post=0 if is_own else number))
    body = _text(issue, "body")
    if not files_follow and (attached := len(attached_to([Source(name, body), *comments]))):
        files = "1 file" if attached == 1 else f"{attached} files"
        notes += (f"The reporter attached {files}. Download and pass them too.",)
    numbered = issue["number"] if type(issue.get("number")) is int else None
    address = (_text(issue, "html_url") or _text(issue, "url")).lower()
    engine = next((package for package, tracker in REPOSITORIES.items() if f"/{tracker}/" in address), None)
    about = Opening(
        _text(issue, "title").strip(),
        number=numbered,
        time=_created(issue),
        engine=engine,
        last_post=last_post,
        is_open=str(issue.get("state")).lower() == "open",
    )
    # The title comes last, so that the body's lines keep their numbers and its errors come first.
    return [
        Source(name, body, post=0, notes=notes, issue=about),
        *comments,
        Source(f"{name} title", _text(issue, "title"), post=0),
    ]


def time_of(stamp: object) -> int | None:
    """Return one of GitHub's times in seconds since 1970, or None if it is no time.

    >>> time_of("1970-01-02T00:00:00Z"), time_of(None)
    (86400, None)
    """
    try:
        time = datetime.fromisoformat(str(stamp).replace("Z", "+00:00"))
    except ValueError:
        return None
    return int((time if time.tzinfo else time.replace(tzinfo=timezone.utc)).timestamp())


def _created(post: dict[str, Any]) -> int | None:
    return time_of(post.get("created_at") or post.get("createdAt"))


def _author(post: dict[str, Any]) -> dict[str, Any]:
    author = post.get("user") or post.get("author")
    return author if isinstance(author, dict) else {}


def _text(post: dict[str, Any], key: str) -> str:
    return f"{post[key]}\n" if isinstance(post.get(key), str) and post[key].strip() else ""
