"""Look for the first release that starts, and for a change with which the reporter's release does. Each is a run."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from diagtools.tasks.replay.replay import Run

_MOST_NEWEST, _MOST_RELEASES, _MOST_WORKAROUNDS = 3, 10, 12
# These shape requests and logs, and not the start-up.
_NO_WORKAROUND = re.compile(r"(?i)(?:^|_)(?:log|logs|metrics|seed|parser|tool|timeout|stats|stream)(?:_|$)")


def search_releases(
    later: Sequence[str], run: Callable[[str], Run], starts: Callable[[Run], bool], fails: Callable[[Run], bool]
) -> list[Run]:
    """Try the newest release, then bisect. A release that neither starts nor fails says nothing, and is stepped over."""
    runs: list[Run] = []
    open_releases, found = list(later), False
    while open_releases and len(runs) < _MOST_RELEASES:
        position = (len(open_releases) - 1) // 2 if found else len(open_releases) - 1
        runs.append(run(open_releases[position]))
        if starts(runs[-1]):
            open_releases, found = open_releases[:position], True
        elif fails(runs[-1]):
            open_releases = open_releases[position + 1 :]
        elif found or len(runs) < _MOST_NEWEST:
            del open_releases[position]
        else:
            break
    return runs


def options_to_drop(typed: Sequence[str], passed: Sequence[str]) -> list[str]:
    """Return the options and variables to try without, one at a time."""
    names = [name for name in passed if (name in typed or name.isupper()) and not _NO_WORKAROUND.search(name)]
    return names[:_MOST_WORKAROUNDS]
