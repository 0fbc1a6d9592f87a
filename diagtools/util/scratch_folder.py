"""A place to make a file or a folder, from which a rename puts it at its name once it is whole."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from diagtools.util.folder_lock import InUseError, in_use, not_in_use

_PREFIX, _SUFFIX = ".diagtools-", ".partial"
NO_ROOM = "the temporary folder is full; TMPDIR names another"
_NEXT_TO_NOTHING = 1 << 16


@contextlib.contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """Yield an empty, private folder beside `target`, and remove it afterwards.

    A killed process cannot remove its own, so those that nobody is using are removed first.
    """
    for abandoned in target.parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with contextlib.suppress(InUseError, OSError), not_in_use(abandoned):
            remove(abandoned)
    while True:
        scratch = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, target.parent))
        try:
            with in_use(scratch):
                if scratch.is_dir():  # else another writer took it for abandoned before it was marked
                    yield scratch
                    return
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def has_no_room(folder: Path | str) -> bool:
    """Say whether a folder's disk is full. A child that dies of this cannot write why."""
    return shutil.disk_usage(folder).free < _NEXT_TO_NOTHING


def remove(path: Path) -> None:
    """Remove whatever has this name, if anything has. A link is not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
