"""Run git on a clone, and keep a clone of our own for those who name none."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from diagtools.engines.engine import Engine
from diagtools.upstream.tracker.index_file import index_path
from diagtools.util.errors import InputError

# A hook's variables would point git at another repository.
_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_DIFF_OPTS")


def git(folder: Path, *arguments: str, given: str = "", shown: bool = False) -> str:
    """Return what git prints. `given` is its standard input. With `shown`, its progress goes to the terminal."""
    variables = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    # A partial clone would otherwise fetch each file of each commit by itself.
    variables |= {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            input=given.encode(),
            stdout=subprocess.PIPE,
            stderr=None if shown else subprocess.PIPE,
            env=variables,
            check=False,
        )
    except FileNotFoundError as error:
        raise InputError("git is not installed") from error
    if done.returncode:
        said = (done.stderr or b"").decode(errors="replace").strip().splitlines() or ["see above"]
        cause = next((line for line in said if line.startswith("fatal: ")), said[-1])
        raise InputError(f"git failed: {cause.removeprefix('fatal: ')}")
    return done.stdout.decode(errors="replace")


def own_clone(engine: Engine, *, progress: bool) -> Path:
    """Fetch the main branch and the tags into the cache, and return that folder."""
    folder = index_path(engine).with_suffix(".git")
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--quiet", "--bare", ".")
    git(folder, "symbolic-ref", "HEAD", "refs/heads/main")
    if progress:
        print(f"Fetching the git history of {engine.repository}", file=sys.stderr, flush=True)
    address, wanted = (
        f"https://github.com/{engine.repository}.git",
        ("+HEAD:refs/heads/main", "+refs/tags/v*:refs/tags/v*"),
    )
    git(folder, "fetch", "--no-tags", address, *wanted, shown=progress and sys.stderr.isatty())
    return folder
