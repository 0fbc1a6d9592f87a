"""Where a reporter can get diagtools, which is on no package index."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import re
from pathlib import Path

from diagtools.util.errors import InputError
from diagtools.util.locations import PACKAGE_FOLDER

# Any other host may be private, and would be published with the reply. A login in the URL is left out.
# Matches: ssh://git@github.com/org/diagtools.git
_PUBLIC_REPOSITORY = re.compile(
    r"(?:^|[/@])(?P<host>(?:github|gitlab)\.com)"  # the whole host name, so not notgithub.com
    r"[/:](?P<repository>[\w.-]+/[\w.-]+?)"  # owner/name
    r"(?:\.git)?/?$"
)


def public_source() -> str | None:
    """Return a public URL to install diagtools from, or None if none is known.

    It is DIAGTOOLS_SOURCE, or else the repository that this copy was installed or cloned from.
    """
    if named := os.environ.get("DIAGTOOLS_SOURCE"):
        if not re.fullmatch(r"(?:git\+)?https://[\w.-]+/[\w./@+-]+", named):
            raise InputError("DIAGTOOLS_SOURCE must be an https or git+https URL, without a login")
        return named
    urls = []
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, ValueError, LookupError):
        urls.append(json.loads(importlib.metadata.distribution("diagtools").read_text("direct_url.json") or "")["url"])
    with contextlib.suppress(OSError):
        settings = (Path(PACKAGE_FOLDER).parent / ".git/config").read_text(encoding="utf-8")
        urls += re.findall(r'\[remote "origin"\][^\[]*?\burl = (\S+)', settings)
    found = next(filter(None, map(_PUBLIC_REPOSITORY.search, urls)), None)
    return f"git+https://{found['host']}/{found['repository']}" if found else None
