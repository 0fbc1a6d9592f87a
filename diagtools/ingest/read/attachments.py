"""Download the files that a reporter has attached to an issue. No token is ever sent for them."""

from __future__ import annotations

import os
import re
from urllib.parse import urljoin, urlsplit

import requests

from diagtools.util.errors import InputError
from diagtools.util.web import describe_failure, new_session

MOST_FILES = 5
_LARGEST = 25 << 20  # GitHub takes no larger file
_SITE = "https://github.com"
_STORAGE = re.compile(r"https://[\w-]+\.githubusercontent\.com", re.ASCII)  # to which the site redirects
_MOST_REDIRECTS, _TIMEOUT = 4, 30


def download(path: str) -> bytes:
    """Return an attached file. Raises InputError, with the cause."""
    site = (os.environ.get("DIAGTOOLS_GITHUB_API") or _SITE).rstrip("/")  # a mirror serves them too
    with new_session() as session:
        try:
            return _followed(session, site + path)
        except requests.RequestException as error:
            cause = describe_failure(error, certificates="`REQUESTS_CA_BUNDLE`")
            raise InputError(f"it cannot be downloaded ({cause})") from error


def _followed(session: requests.Session, url: str) -> bytes:
    home = _origin(url)
    for _ in range(_MOST_REDIRECTS):
        # With `auth` given, requests adds no login from ~/.netrc.
        with session.get(url, auth=lambda sent: sent, allow_redirects=False, timeout=_TIMEOUT, stream=True) as response:
            if not response.is_redirect:
                return _content(response)
            url = urljoin(url, response.headers["location"])
        if not (_origin(url) == home or (home == _SITE and _STORAGE.fullmatch(_origin(url)))):
            raise InputError("its link leads away from GitHub")
    raise InputError("GitHub keeps redirecting")


def _origin(url: str) -> str:
    return "://".join(urlsplit(url)[:2])


def _content(response: requests.Response) -> bytes:
    if response.status_code != 200:
        raise InputError(f"GitHub answered with HTTP {response.status_code}; download it and pass it too")
    content = bytearray()
    for chunk in response.iter_content(1 << 16):
        content += chunk
        if len(content) > _LARGEST:
            raise InputError(f"it is over {_LARGEST >> 20} MiB; download it and pass it too")
    return bytes(content)
