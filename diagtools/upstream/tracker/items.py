"""Put issues and pull requests into the index, from a file or from GitHub."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from diagtools.engines.engine import Engine
from diagtools.ingest.parse.prose.references import issues_closed_by, numbers_named_in
from diagtools.ingest.parse.prose.telling_text import telling_text
from diagtools.ingest.read.github_api import list_items
from diagtools.ingest.read.issue_json import time_of
from diagtools.upstream.tracker.index_file import recall, remember
from diagtools.util.errors import InputError
from diagtools.util.progress import progress_bar

_BATCH = 1000
_OVERLAP = 3600  # seconds; GitHub may list an update late
_SHAPE = "an issue or a pull request as GitHub's REST list of issues gives it"


def store_from_file(index: sqlite3.Connection, engine: Engine, path: Path, *, progress: bool) -> int:
    """Add the items of a file of JSON lines, and return how many were new or changed."""
    # A file may be incomplete, so it does not move the point from which GitHub is read.
    changed, items = 0, _items_in(path, engine)
    with progress_bar(f"Reading {path.name}", shown=progress, unit=" items") as bar:
        while batch := list(islice(items, _BATCH)):
            changed += _store(index, engine, batch)
            index.commit()
            bar.update(len(batch))
    return changed


def store_from_github(index: sqlite3.Connection, engine: Engine, *, progress: bool) -> int:
    """Add what has changed on GitHub since the last page that was stored, and return how many items that was."""
    # An index with only the older key, `github_since`, may have gaps, and so is read from the start.
    # GitHub lists no deletions, so a deleted issue stays in the index.
    changed = 0
    read_to = int(recall(index, "github_read_to") or 0)
    with progress_bar("Reading issues and pull requests from GitHub", shown=progress, unit=" items") as bar:
        if read_to and not recall(index, "has_what_is_open"):
            for page in list_items(engine.repository, since=0, state="open"):
                changed += _store_page(index, engine, page)
                index.commit()
                bar.update(len(page))
        remember(index, "has_what_is_open", True)
        index.commit()
        for page in list_items(engine.repository, since=read_to - _OVERLAP):
            changed += _store_page(index, engine, page)
            # A few items have a later `updated_at` than their place in the list, so only the earliest is safe.
            earliest = min(item["updated_at"] for item in page)
            read_to = max(read_to, time_of(earliest) or 0)
            remember(index, "github_read_to", read_to)
            index.commit()
            bar.set_postfix_str(f"up to {earliest[:10]}", refresh=False)
            bar.update(len(page))
    return changed


def _store_page(index: sqlite3.Connection, engine: Engine, page: list[Any]) -> int:
    if not all(map(_is_item, page)):
        raise InputError("GitHub's answer is not a list of issues")
    return _store(index, engine, page)


def _items_in(path: Path, engine: Engine) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                found = json.loads(line) if line.strip() else []
            except (ValueError, RecursionError):
                raise InputError(
                    f"{path}:{number} is not JSON; the file must have one item on each line, in UTF-8"
                ) from None
            for item in found if isinstance(found, list) else [found]:  # `gh api` prints a page as a list
                if not _is_item(item):
                    raise InputError(f"{path}:{number} is not {_SHAPE}, with `number`, `title` and `created_at`")
                if f"/{engine.repository}/" not in str(item.get("html_url") or f"/{engine.repository}/").lower():
                    raise InputError(f"{path}:{number} is not from {engine.repository}")
                yield item


def _is_item(item: Any) -> bool:
    if not (isinstance(item, dict) and type(item.get("number")) is int and 0 < item["number"] < 10**9):
        return False
    has_texts = isinstance(item.get("title"), str) and isinstance(item.get("body") or "", str)
    return (
        has_texts and time_of(item.get("created_at")) is not None and isinstance(item.get("pull_request") or {}, dict)
    )


def _store(index: sqlite3.Connection, engine: Engine, items: Iterable[dict[str, Any]]) -> int:
    changed = 0
    for item in items:
        number = item["number"]
        is_pull = item.get("pull_request") is not None
        created, updated = time_of(item["created_at"]), time_of(item.get("updated_at"))
        if _is_stored(index, number, updated):
            continue
        title, body = (text.encode(errors="replace").decode() for text in (item["title"], item.get("body") or ""))
        merged = time_of(item["pull_request"].get("merged_at")) if is_pull else None
        state = "open" if item.get("state") == "open" else "closed"
        row = (number, is_pull, title, state, created, updated, merged)
        index.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        if merged or not is_pull:
            table = "pull_words" if is_pull else "issue_words"
            words = (number, title, telling_text(body))
            index.execute(f"INSERT OR REPLACE INTO {table} (rowid, title, body) VALUES (?, ?, ?)", words)
        if merged:
            index.execute("DELETE FROM closes WHERE pull = ?", (number,))
            closed = issues_closed_by(f"{title}\n{body}", engine.repository)
            index.executemany("INSERT INTO closes VALUES (?, ?)", ((issue, number) for issue in closed))
        if is_pull:
            _store_open_pull(index, number, (title, body) if state == "open" else None)
            _store_mentions(index, engine, number, f"{title}\n{body}" if merged or state == "open" else "")
        elif state == "open":
            index.execute("INSERT OR REPLACE INTO open_issues VALUES (?, ?)", (number, body))
        else:
            index.execute("DELETE FROM open_issues WHERE number = ?", (number,))
        changed += 1
    return changed


def _is_stored(index: sqlite3.Connection, number: int, updated: int | None) -> bool:
    stored = index.execute("SELECT updated, state FROM items WHERE number = ?", (number,)).fetchone()
    if not (stored and updated and stored[0] and stored[0] >= updated):
        return False
    text = "SELECT 1 FROM open_issues WHERE number = ?1 UNION SELECT 1 FROM open_pulls WHERE number = ?1"
    return stored[1] != "open" or stored[0] > updated or bool(index.execute(text, (number,)).fetchone())


def _store_open_pull(index: sqlite3.Connection, number: int, texts: tuple[str, str] | None) -> None:
    """`texts` are its title and its description, or None once it is closed."""
    if texts:
        words = (number, texts[0], telling_text(texts[1]))
        index.execute("INSERT OR REPLACE INTO open_words (rowid, title, body) VALUES (?, ?, ?)", words)
        index.execute("INSERT OR IGNORE INTO open_pulls (number) VALUES (?)", (number,))
    elif index.execute("DELETE FROM open_pulls WHERE number = ?", (number,)).rowcount:
        index.execute("DELETE FROM open_words WHERE rowid = ?", (number,))


def _store_mentions(index: sqlite3.Connection, engine: Engine, pull: int, description: str) -> None:
    index.execute("DELETE FROM mentions WHERE pull = ?", (pull,))
    if named := numbers_named_in(description, engine.repository):
        claimed = issues_closed_by(description, engine.repository)
        index.executemany("INSERT INTO mentions VALUES (?, ?, ?)", ((one, pull, one in claimed) for one in named))
