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
from diagtools.util.web import Adapter, describe_failure

API = "https://api.github.com"
A_MINUTE = 60  # what GitHub asks for if it names no time
_MOST_TRIES, _TIMEOUT = 6, 30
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
    with requests.Session() as session:
        session.mount("https://", Adapter(system_trust=True))
        session.mount("http://", Adapter(system_trust=False))
        yield Client(session, patience)


class Client:
    """Reads from the API. It waits for a rate limit to end if that takes no longer than `patience` seconds."""

    def __init__(self, session: requests.Session, patience: int) -> None:
        self._session, self._patience = session, patience
        self.root = (os.environ.get("DIAGTOOLS_GITHUB_API") or API).rstrip("/")
        self._token = _token() if self.root == API else ""  # a mirror never gets it
        if not re.fullmatch(r"[!-~]*", self._token):
            raise InputError("the token in GH_TOKEN or GITHUB_TOKEN holds characters that no token has")

    def get(self, url: str) -> tuple[Any, str | None]:
        """Return the JSON at a URL, and the URL of the next page. Raises InputError, with the cause."""
        waited = False
        for _ in range(_MOST_TRIES):
            if urlsplit(url)[:2] != urlsplit(self.root)[:2]:
                raise InputError("GitHub's answer points to another host, which is not followed")
            try:
                with self._request(url) as response:
                    body = _body(response)
            except requests.RequestException as error:
                cause = describe_failure(error, certificates="`REQUESTS_CA_BUNDLE`")
                raise UnreachableError(f"GitHub cannot be reached ({cause})") from error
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
        if again or seconds > self._patience:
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
    return A_MINUTE if response.status_code == 429 or b"rate limit" in body else None
