"""An issue with its comments, from GitHub's REST API. It only ever reads."""

from __future__ import annotations

import json
import math
import os
import re
import sys
import time
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from diagtools._version import __version__
from diagtools.ingest.read.issue_json import comment_sources, issue_sources
from diagtools.ingest.read.source import Source
from diagtools.util.errors import InputError
from diagtools.util.web import Adapter, describe_failure

API = "https://api.github.com"
# https://github.com/vllm-project/vllm/issues/27655#issuecomment-1
_ISSUE = r"""(?x)
    (?:https?://)? (?:www\.)? github\.com/
    (?P<repository> (?!\.+/)[\w.-]{1,39} / (?!\.+/)[\w.-]{1,100} )  # neither part may be `..`
    /(?:issues|pull)/ (?P<number>\d{1,9})
    (?:[/?\#].*)?
"""
_MOST_PAGES, _MOST_TRIES = 30, 6
_MOST_BYTES = 32 << 20  # a page is 100 comments of 65,536 characters at most
_LONGEST_WAIT, _TIMEOUT = 60, 30


def fetch_issue(url: str) -> list[Source]:
    """Download an issue and its comments, and return them as the parts of a report."""
    named = re.fullmatch(_ISSUE, url, re.ASCII)
    if named is None:
        raise InputError("only an issue's URL can be read, such as https://github.com/OWNER/REPO/issues/123")
    with requests.Session() as session:
        session.mount("https://", Adapter(system_trust=True))
        session.mount("http://", Adapter(system_trust=False))
        api = _Api(session)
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


class _Api:
    def __init__(self, session: requests.Session) -> None:
        self._session = session
        self.root = (os.environ.get("DIAGTOOLS_GITHUB_API") or API).rstrip("/")
        token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()
        self._token = token if self.root == API else ""  # a mirror never gets it
        if not re.fullmatch(r"[!-~]*", self._token):
            raise InputError("the token in GH_TOKEN or GITHUB_TOKEN holds characters that no token has")

    def get(self, url: str) -> tuple[Any, str | None]:
        """The JSON, and the URL of the next page."""
        waited = False
        for _ in range(_MOST_TRIES):
            if urlsplit(url)[:2] != urlsplit(self.root)[:2]:
                raise InputError("GitHub's answer points to another host, which is not followed")
            try:
                with self._request(url) as response:
                    body = _body(response)
            except requests.RequestException as error:
                cause = describe_failure(error, certificates="`REQUESTS_CA_BUNDLE`")
                raise InputError(f"GitHub cannot be reached ({cause}); save the issue's text and pass that") from error
            if response.is_redirect:
                url = urljoin(url, response.headers["location"])
            elif (wait := _wait_asked(response, body)) is not None:
                self._wait(wait, again=waited)
                waited = True
            else:
                return self._json(response.status_code, body), response.links.get("next", {}).get("url")
        raise InputError("GitHub keeps redirecting")

    def _request(self, url: str) -> requests.Response:
        def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if self._token:
                request.headers["Authorization"] = f"Bearer {self._token}"
            return request

        headers = {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": f"diagtools/{__version__}",
        }
        # With `auth` given, requests adds no login from ~/.netrc.
        return self._session.get(
            url, headers=headers, auth=authorise, allow_redirects=False, timeout=_TIMEOUT, stream=True
        )

    def _wait(self, seconds: int, *, again: bool) -> None:
        if again or seconds > _LONGEST_WAIT:
            hint = "" if self._token else ", or put a token in GH_TOKEN"
            raise InputError(f"GitHub's rate limit is reached: try again in {math.ceil(seconds / 60) or 1} min{hint}")
        print(f"GitHub's rate limit is reached; waiting {seconds} s", file=sys.stderr, flush=True)
        time.sleep(seconds)

    def _json(self, status: int, body: bytes) -> Any:
        hint = "" if self._token else "; a private one needs a token in GH_TOKEN"
        causes = {
            401: "GitHub refuses the token in GH_TOKEN or GITHUB_TOKEN",
            404: f"GitHub has no such issue{hint}",
            410: "that issue was deleted",
        }
        if status != 200:
            raise InputError(causes.get(status, f"GitHub answered with HTTP {status}"))
        try:
            return json.loads(body)
        except (ValueError, RecursionError) as error:
            raise InputError("GitHub's answer is not JSON; a proxy may be in the way") from error


def _body(response: requests.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_content(1 << 16):
        body += chunk
        if len(body) > _MOST_BYTES:
            raise InputError("GitHub's answer is larger than any page of an issue")
    return bytes(body)


def _wait_asked(response: requests.Response, body: bytes) -> int | None:
    """In the order of GitHub's "Best practices for using the REST API"."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if re.fullmatch(r"\d{1,9}", headers.get("retry-after", "")):
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and re.fullmatch(r"\d{1,12}", headers.get("x-ratelimit-reset", "")):
        return max(0, int(headers["x-ratelimit-reset"]) - int(time.time())) + 1
    return _LONGEST_WAIT if response.status_code == 429 or b"rate limit" in body else None
