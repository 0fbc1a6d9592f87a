"""The reports of a backlog: the files under a folder, the JSON of `gh issue list`, or an index's open issues."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from diagtools.engines.engine import Engine
from diagtools.engines.registry import engine_named
from diagtools.ingest.read.issue_json import issue_sources
from diagtools.ingest.read.not_text import checked_text
from diagtools.ingest.read.report_files import read_bytes
from diagtools.ingest.read.source import Source
from diagtools.tasks.leads.history_search import Indexes
from diagtools.tasks.leads.leads import url_of
from diagtools.tasks.replay.replay import Replay
from diagtools.tasks.triage.report_reader import reader
from diagtools.upstream.tracker.index_file import failing_as_input
from diagtools.util.errors import InputError

_GH = "`gh issue list --limit 1000 --json number,title,body,author,comments,url`"
PAGE = re.compile(r"https://github\.com/[\w.-]{1,39}/[\w.-]{1,100}/(?:issues|pull)/\d{1,9}", re.ASCII)
_MOST_JSON = 2 << 30


class Entry(NamedTuple):
    """One report of a backlog before it is read: a file or an issue."""

    name: str
    path: str | None = None
    issue: Any = None
    replay: Replay | str | None = None  # of `--replay`; a sentence if it could not be run

    @property
    def number(self) -> int | None:
        """The issue's number, if its JSON has one."""
        number = self.issue.get("number") if isinstance(self.issue, dict) else None
        return number if isinstance(number, int) else None

    @property
    def is_closed(self) -> bool:
        """Whether it is an issue that is known to be closed."""
        return isinstance(self.issue, dict) and str(self.issue.get("state")).lower() == "closed"

    @property
    def url(self) -> str | None:
        """The issue's page on GitHub, if its JSON has one."""
        named = (self.issue.get(key) for key in ("html_url", "url")) if isinstance(self.issue, dict) else ()
        return next((url for url in named if isinstance(url, str) and PAGE.fullmatch(url)), None)

    def sources(self) -> list[Source]:
        """Read the report and return its texts. Raise InputError if it has none that can be read."""
        if self.path is None:
            if not (isinstance(self.issue, dict) and (self.issue.get("body") or self.issue.get("title"))):
                raise InputError("it has no text")
            return issue_sources(self.issue, self.name)
        if not Path(self.path).is_file():  # opening a pipe would wait for ever
            raise InputError("it is not a file that can be read")
        try:
            return reader().paths([self.path])
        except InputError as error:
            raise InputError(str(error).replace(self.path, "it")) from error


def list_entries(path: str) -> list[Entry]:
    """Return an entry for each file under a folder, each issue in a JSON file, or each open one of a project."""
    if not os.path.lexists(path) and (engine := engine_named(path)):
        return _open_issues(engine)
    is_folder = path != "-" and Path(path).is_dir()
    entries = list(_files(Path(path).absolute())) if is_folder else _issues(path)
    if not entries:
        raise InputError(f"{'standard input' if path == '-' else path} contains no reports")
    return entries


def _open_issues(engine: Engine) -> list[Entry]:
    with Indexes() as indexes, failing_as_input(engine):
        issues = indexes.history(engine).open_issues() if engine in indexes.present else []
    if not issues:
        raise InputError(f"no open issue of {engine.title} is indexed; run `diagtools index {engine.repository}`")
    entries = []
    for issue, body in issues:
        created = datetime.fromtimestamp(issue.created, timezone.utc).isoformat()
        url = url_of(engine.package, "issues", issue.number)
        told = {"number": issue.number, "title": issue.title, "state": issue.state, "created_at": created}
        entries.append(Entry(f"#{issue.number}", issue={**told, "html_url": url, "body": body}))
    return entries


def _files(root: Path) -> Iterator[Entry]:
    unreadable: list[OSError] = []
    for folder, inner, names in os.walk(root, onerror=unreadable.append):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        above = Path(folder).relative_to(root)
        for name in sorted(names):
            if not name.startswith("."):
                yield Entry((above / name).as_posix(), str(Path(folder, name)))
    yield from (Entry(Path(error.filename).relative_to(root).as_posix(), error.filename) for error in unreadable)


def _issues(path: str) -> list[Entry]:
    data, label = read_bytes(path, _MOST_JSON)
    try:
        issues = json.loads(checked_text(data, label))
    except (ValueError, RecursionError):
        issues = None
    if not isinstance(issues, list):
        raise InputError(f"{label} is neither a folder nor the JSON of {_GH}")
    if issues and not any(isinstance(issue, dict) and "body" in issue for issue in issues):
        raise InputError(f"the issues in {label} have no `body`; list them with {_GH}")
    entries = []
    for position, issue in enumerate(issues, start=1):
        number = issue.get("number") if isinstance(issue, dict) else None
        entries.append(Entry(f"#{number}" if isinstance(number, int) else f"entry {position}", issue=issue))
    return entries
