"""Run git on a folder."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from diagtools.util.errors import InputError

# A hook's variables would point git at another repository.
_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_DIFF_OPTS")
# Each option of a diff that a user's own settings could change, and each that would let them run a program.
PLAIN_DIFF = (
    *("--inter-hunk-context=0", "--diff-algorithm=myers", "--no-color", "--no-relative"),
    *("--no-ext-diff", "--no-textconv", "--ignore-submodules"),
)


def git(folder: Path, *arguments: str, given: str = "", shown: bool = False) -> str:
    """Return what git prints. `given` is its standard input. With `shown`, its progress goes to the terminal."""
    printed = git_bytes(folder, *arguments, given=given.encode(errors="surrogateescape"), shown=shown)
    return printed.decode(errors="replace")


def git_bytes(folder: Path, *arguments: str, given: bytes = b"", shown: bool = False) -> bytes:
    """The same, for the contents of files. Raises InputError if git fails."""
    variables = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    # A partial clone would otherwise fetch each file of each commit by itself.
    variables |= {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), "-c", "core.fsmonitor=false", "-c", "core.quotePath=false", *arguments],
            input=given,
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
    return done.stdout
