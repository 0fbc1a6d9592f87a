"""`diagtools.triage_backlog`"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from diagtools.tasks.backlog.backlog import Backlog
from diagtools.tasks.backlog.entries import list_entries
from diagtools.tasks.backlog.run_backlog import run_backlog
from diagtools.util.errors import InputError


def triage_backlog(
    path: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    replay: bool = False,
    ray: bool = False,
    git: str | Path | Sequence[str | Path] = (),
    time_limit: float | None = None,
    redact: bool = True,
    progress: bool = False,
) -> Backlog:
    """Triage a folder, the JSON of `gh issue list`, or the open issues in the index of `OWNER/REPO`."""
    if not replay and (ray or git or time_limit is not None):
        raise InputError("`ray`, `git` and `time_limit` need `replay=True`")
    entries = list_entries(os.fspath(path))
    if replay:
        from diagtools.tasks.backlog.runs_on_main import with_replays

        entries = with_replays(entries, jobs, git, time_limit, ray=ray, redact=redact, progress=progress)
    return run_backlog(entries, jobs, None, redact=redact, progress=progress)
