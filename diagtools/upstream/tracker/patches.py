"""Put into the index what each commit touches: files, functions and lines."""

from __future__ import annotations

import re
import sqlite3
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from diagtools.upstream.revisions.git_folder import PLAIN_DIFF, git
from diagtools.util.interpreters import usable_cores
from diagtools.util.progress import progress_bar

_BATCH = 250  # commits; an interruption loses one batch at most
# Past these a change is no fix, and is only found by its first words.
_MOST_OF_A_FILE, _MOST_PATCH_WORDS = 20_000, 600
_NOT_READ = ("*.json", "*.jsonl", "*.ipynb", "*.svg", "*.lock", "*.csv", "test/", "tests/", "benchmark/", "benchmarks/")
_PATCH_OPTIONS = (
    "--patch",
    "--unified=0",
    "--find-renames",
    "--no-prefix",
    "--no-show-signature",
    "--root",
    *PLAIN_DIFF,
)
_FILE = re.compile(r"^--- (?P<old>[^\t\n]+)\t?\n\+\+\+ (?P<new>[^\t\n]+)\t?\n", re.MULTILINE)
_FUNCTION = re.compile(r"\n(?:@@ [^@]+@@|[-+]) *(?:async def|def|class) (\w+)")
_REMOVED, _ADDED = re.compile(r"\n-[ \t]*(\S.*)"), re.compile(r"\n\+[ \t]*(\S.*)")
_WORD = re.compile(r"[A-Za-z_]\w{2,}")


class _Touch(NamedTuple):
    file: str
    functions: str
    removed: str
    added: str


def store_patches(index: sqlite3.Connection, folder: Path, *, progress: bool) -> int:
    """Read the patch of each commit that the index has not read yet, and return how many those were."""
    unread = index.execute("SELECT sha, id, subject, body FROM commits WHERE NOT is_read ORDER BY id").fetchall()
    batches = [unread[start : start + _BATCH] for start in range(0, len(unread), _BATCH)]
    cores = min(usable_cores(), 8)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadPoolExecutor(cores) as pool,
        progress_bar(f"Reading {len(unread):,} commits", shown=progress and bool(unread), total=len(unread)) as bar,
    ):
        attributes = Path(scratch, "attributes")
        attributes.write_text("*.py diff=python\n", encoding="utf-8")  # so that git names each hunk's function
        # Only a few batches are asked for ahead, which bounds the memory and the wait after Ctrl-C.
        asked = [pool.submit(_patches, folder, attributes, batch) for batch in batches[:cores]]
        for position, batch in enumerate(batches):
            patches = asked.pop(0).result()
            if position + cores < len(batches):
                asked.append(pool.submit(_patches, folder, attributes, batches[position + cores]))
            for sha, commit, subject, body in batch:
                _store(index, commit, subject, body, list(_touches(patches.get(sha, ""))))
            index.commit()
            bar.update(len(batch))
    return len(unread)


def _patches(folder: Path, attributes: Path, batch: list[tuple[str, int, str, str]]) -> dict[str, str]:
    settings = ("-c", f"core.attributesFile={attributes}")
    paths = [":(top)", *(f":(top,exclude){pattern}" for pattern in _NOT_READ)]
    commits = "\n".join(sha for sha, *_ in batch)
    command = ("log", "--no-walk=unsorted", "--stdin", "--format=%n%x00%H", *_PATCH_OPTIONS, "--", *paths)
    records = (record.partition("\n") for record in git(folder, *settings, *command, given=commits).split("\n\0"))
    return {sha: patch for sha, _, patch in records}


def _touches(patch: str) -> Iterator[_Touch]:
    for part in patch.split("\ndiff --git ")[1:]:
        if names := _FILE.search(part, 0, 2000):
            hunks = part[names.end() - 1 : names.end() + _MOST_OF_A_FILE]
            # A traceback has the name that a file had before, and has no folder above the package.
            file = (names["new"] if names["old"] == "/dev/null" else names["old"]).removeprefix("python/")
            functions = " ".join(dict.fromkeys(_FUNCTION.findall(hunks)))
            yield _Touch(file, functions, "\n".join(_REMOVED.findall(hunks)), "\n".join(_ADDED.findall(hunks)))


def _store(index: sqlite3.Connection, commit: int, subject: str, body: str, touches: list[_Touch]) -> None:
    index.executemany("INSERT INTO touches VALUES (?, ?, ?, ?, ?)", ((t.file, commit, *t[1:]) for t in touches))
    changed = " ".join(text for touch in touches for text in touch[1:])[: 2 * _MOST_OF_A_FILE]
    words = " ".join(list(dict.fromkeys(_WORD.findall(changed)))[:_MOST_PATCH_WORDS])
    index.execute(
        "INSERT INTO commit_words (rowid, subject, body, files, patch) VALUES (?, ?, ?, ?, ?)",
        (commit, subject, body, " ".join(touch.file for touch in touches), words),
    )
    index.execute("UPDATE commits SET is_read = 1 WHERE id = ?", (commit,))
