"""Teach a redactor this machine's own names, which need no context to be recognised."""

from __future__ import annotations

import contextlib
import os
import platform
from pathlib import Path

from diagtools.facts.redact import Redactor


def redactor_for_this_machine() -> Redactor:
    """Return a redactor that already knows this machine's user and host names."""
    redactor = Redactor()
    users = [os.environ.get(name) for name in ("USER", "LOGNAME", "USERNAME", "SUDO_USER")]
    with contextlib.suppress(ImportError, KeyError):  # Windows, or an id that has no account
        import pwd

        users.append(pwd.getpwuid(os.getuid()).pw_name)
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (it never raises)
    for user in filter(None, (*users, home.name)):
        redactor.know("user", user)
    for host in filter(None, (platform.node(), os.environ.get("HOSTNAME"))):
        redactor.know("host", host)
        redactor.know("host", host.partition(".")[0])
    return redactor
