"""Requests to GitHub's REST API, with its redirects, paging and rate limits. It only ever reads."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from diagtools._version import __version__
from diagtools.util.errors import InputError
from diagtools.util.text import code
from diagtools.util.web import describe_failure, new_session

API = "https://api.github.com"
A_MINUTE = 60  # what GitHub asks for if it names no time
_MOST_TRIES, _MOST_REDIRECTS, _TIMEOUT = 6, 6, 30
_SERVER_ERRORS = (500, 502, 503, 504)  # a large repository gives one now and then
_MOST_BYTES = 32 << 20  # a page is 100 texts of 65,536 characters at most


class UnreachableError(InputError):
    """No answer came from GitHub."""


def has_token() -> bool:
    """Say whether the user has given a token."""
    return bool(_token())


def _token() -> str:
    return (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()


@contextlib.contextmanager
def connected(patience: int = A_MINUTE) -> Iterator[Client]:
    """Yield a client, and close its connections afterwards."""
    with new_session() as session:
        yield Client(session, patience)


class Client:
    """Reads from the API. It tries a request again after a passing fault, and waits `patience` seconds in all."""

    def __init__(self, session: requests.Session, patience: int) -> None:
        self._session, self._patience = session, patience
        self._was_reached = False
        self.root = (os.environ.get("DIAGTOOLS_GITHUB_API") or API).rstrip("/")
        self._token = _token() if self.root == API else ""  # a mirror never gets it
        if not re.fullmatch(r"[!-~]*", self._token):
            raise InputError("the token in GH_TOKEN or GITHUB_TOKEN holds characters that no token has")

    def get(self, url: str) -> Any:
        """Return the JSON at a URL. Raises InputError, with the cause."""
        response, body = self._answer(url)
        return self._json(response.status_code, body)

    def pages(self, first: str) -> Iterator[tuple[Any, bool]]:
        """Yield the JSON of each page of a list, and whether another page follows."""
        url: str | None = first
        urls_seen, pages_seen = set(), set()
        while url:
            response, body = self._answer(url)
            page = self._json(response.status_code, body)
            if url in urls_seen or hash(body) in pages_seen:
                raise InputError("GitHub's link to the next page leads to a page that was read already")
            urls_seen.add(url)
            pages_seen.add(hash(body))
            url = response.links.get("next", {}).get("url")
            yield page, url is not None

    def _answer(self, url: str) -> tuple[requests.Response, bytes]:
        """Ask until the answer is no passing fault. Each wait is twice the last, unless GitHub names one."""
        patience, tries = self._patience, 0
        refusal: InputError
        while True:
            pause = 2**tries
            tries += 1
            try:
                response, body = self._redirected(url)
            except UnreachableError as error:
                if not self._was_reached:  # someone who is offline is told at once
                    raise
                seconds, cause, refusal = pause, str(error), error
            else:
                self._was_reached = True
                if (asked := _wait_asked(response, body, A_MINUTE * pause)) is not None:
                    seconds, cause = asked, "GitHub's rate limit is reached"
                    hint = "" if self._token else ", or put a token in GH_TOKEN"
                    refusal = InputError(f"{cause}: try again in {math.ceil(seconds / 60) or 1} min{hint}")
                elif response.status_code in _SERVER_ERRORS:
                    seconds, cause = pause, f"GitHub answered with HTTP {response.status_code}"
                    refusal = InputError(cause)
                else:
                    return response, body
            if tries == _MOST_TRIES or seconds > patience:
                raise refusal
            print(f"{cause}; waiting {seconds} s", file=sys.stderr, flush=True)
            time.sleep(seconds)
            patience -= seconds

    def _redirected(self, url: str) -> tuple[requests.Response, bytes]:
        for _ in range(_MOST_REDIRECTS):
            if urlsplit(url)[:2] != urlsplit(self.root)[:2]:
                raise InputError("GitHub's answer points to another host, which is not followed")
            try:
                with self._request(url) as response:
                    body = _body(response)
            except requests.RequestException as error:
                cause = describe_failure(error, certificates="`REQUESTS_CA_BUNDLE`")
                raise UnreachableError(f"GitHub cannot be reached ({cause})") from error
            if not response.is_redirect:
                return response, body
            url = urljoin(url, response.headers["location"])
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

    def _json(self, status: int, body: bytes) -> Any:
        hint = "" if self._token else "; a private one needs a token in GH_TOKEN"
        causes = {
            401: "GitHub refuses the token in GH_TOKEN or GITHUB_TOKEN",
            404: f"GitHub has no such issue{hint}",
            410: "that issue was deleted",
        }
        if status != 200:
            raise InputError(causes.get(status, f"GitHub answered with HTTP {status}{_message_in(body)}"))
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


def _message_in(body: bytes) -> str:
    """GitHub's own reason, such as that an organisation does not accept this kind of token."""
    try:
        return f": {code(str(json.loads(body)['message']), 400)}"
    except (ValueError, RecursionError, KeyError, TypeError):
        return ""


def _wait_asked(response: requests.Response, body: bytes, if_none_is_named: int) -> int | None:
    """In the order of GitHub's "Best practices for using the REST API"."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if re.fullmatch(r"\d{1,9}", headers.get("retry-after", "")):
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and re.fullmatch(r"\d{1,12}", headers.get("x-ratelimit-reset", "")):
        return max(0, int(headers["x-ratelimit-reset"]) - int(time.time())) + 1
    return if_none_is_named if response.status_code == 429 or b"rate limit" in body else None
