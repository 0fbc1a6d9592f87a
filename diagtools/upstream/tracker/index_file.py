"""Where a project's index lies, and its tables. It is one file with no local path in it, so it can be copied."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from diagtools.engines.engine import Engine
from diagtools.upstream.cache import cache_folder
from diagtools.util.errors import InputError

FORMAT = 1
_WORDS = "tokenize = 'porter unicode61'"
# Times are seconds since 1970. A table of words has the row ids of the table that it is about.
_TABLES = f"""
    CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE tags (version TEXT PRIMARY KEY, time INTEGER);
    CREATE TABLE commits (
        id INTEGER PRIMARY KEY, sha TEXT UNIQUE, time INTEGER, written INTEGER, subject TEXT, body TEXT,
        on_main INTEGER, release TEXT, is_read INTEGER DEFAULT 0
    );
    CREATE TABLE touches (file TEXT, "commit" INTEGER, functions TEXT, removed TEXT, added TEXT);
    CREATE INDEX touches_by_file ON touches (file, "commit");
    CREATE VIRTUAL TABLE commit_words USING fts5(subject, body, files, patch, content = '', {_WORDS});

    CREATE TABLE items (
        number INTEGER PRIMARY KEY, is_pull INTEGER, title TEXT, state TEXT,
        created INTEGER, updated INTEGER, merged INTEGER
    );
    CREATE TABLE closes (issue INTEGER, pull INTEGER, PRIMARY KEY (issue, pull)) WITHOUT ROWID;
    CREATE INDEX closes_by_pull ON closes (pull);
    CREATE VIRTUAL TABLE pull_words USING fts5(title, body, {_WORDS});
    CREATE VIRTUAL TABLE issue_words USING fts5(title, body, {_WORDS});

    -- A merged pull request, or a commit that has none. It is worked out from the tables above after each update.
    CREATE TABLE changes (
        id INTEGER PRIMARY KEY, number INTEGER UNIQUE, "commit" INTEGER UNIQUE, title TEXT, time INTEGER,
        release TEXT, is_reverted INTEGER
    );
    CREATE INDEX changes_by_time ON changes (time);
    PRAGMA user_version = {FORMAT};
"""
# What is open. An index may lack these tables: a writer adds them, and a reader gets empty ones.
_OPEN_TABLES = f"""
    CREATE TABLE {{place}}.open_issues (number INTEGER PRIMARY KEY, body TEXT);
    CREATE TABLE {{place}}.open_pulls (number INTEGER PRIMARY KEY, head TEXT, files TEXT);
    CREATE VIRTUAL TABLE {{place}}.open_words USING fts5(title, body, {_WORDS});
    -- The numbers that an open or a merged pull request names, and whether it says that it fixes them.
    CREATE TABLE {{place}}.mentions (issue INTEGER, pull INTEGER, claims INTEGER, PRIMARY KEY (issue, pull));
    CREATE INDEX {{place}}.mentions_by_pull ON mentions (pull);
"""


def index_path(engine: Engine) -> Path:
    """Return where the index of an engine's history is kept."""
    return cache_folder() / "tracker" / f"{engine.name}.sqlite"


@contextlib.contextmanager
def opened(engine: Engine, *, to_write: bool = False) -> Iterator[sqlite3.Connection]:
    """Open an engine's index, which is made if it is to be written. Raises InputError if it cannot be used."""
    address = f"{index_path(engine).as_uri()}?mode={'rwc' if to_write else 'rw'}"  # a reader may undo a killed write
    with failing_as_input(engine), contextlib.closing(sqlite3.connect(address, uri=True, timeout=60)) as index:
        index.execute("PRAGMA trusted_schema = OFF")  # the file may come from someone else
        index.execute("PRAGMA cache_size = -65536")  # KiB; a backlog reads the same pages for every report
        if to_write and not index.execute("SELECT 1 FROM sqlite_master").fetchone():
            index.executescript(
                f"BEGIN; {_TABLES} INSERT INTO state VALUES ('repository', '{engine.repository}'); COMMIT;"
            )
        _check(index, engine)
        if not index.execute("SELECT 1 FROM sqlite_master WHERE name = 'mentions'").fetchone():
            index.executescript(f"BEGIN; {_OPEN_TABLES.format(place='main' if to_write else 'temp')} COMMIT;")
        yield index


@contextlib.contextmanager
def failing_as_input(engine: Engine) -> Iterator[None]:
    """Turn SQLite's errors into an InputError."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        # SQLite's words for a full disk, and for a quota. Nobody must be told to delete an index for those.
        if str(error) in ("database or disk is full", "disk I/O error"):
            advice = "make room on the cache's disk, and run the command again; what was read so far is kept"
            raise InputError(f"the index of {engine.title} cannot be written ({error}); {advice}") from error
        advice = f"if it is damaged, delete tracker/{index_path(engine).name} in the cache"
        raise InputError(f"the index of {engine.title} cannot be used ({error}); {advice}") from error


def compact(index: sqlite3.Connection) -> None:
    """Merge the pieces that each write has added to the tables of words. A search is then a fifth faster."""
    with index:
        for table in ("commit_words", "pull_words", "issue_words"):
            index.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")


def remember(index: sqlite3.Connection, name: str, value: object) -> None:
    """Keep a value in the index."""
    index.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (name, str(value)))


def recall(index: sqlite3.Connection, name: str) -> str | None:
    """Return a value that `remember` has kept, or None."""
    row = index.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
    return str(row[0]) if row else None


def _check(index: sqlite3.Connection, engine: Engine) -> None:
    (found,) = index.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise InputError(
            f"the index of {engine.title} has format {found}, and this diagtools reads {FORMAT}: upgrade it"
        )
    if recall(index, "repository") != engine.repository:
        raise InputError(f"{index_path(engine).name} is not an index of {engine.repository}")
