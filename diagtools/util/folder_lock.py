"""Mark a folder as in use, so that no other process removes it. The mark writes nothing, and dies with its process."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


class InUseError(Exception):
    """Someone is using the folder."""


def in_use(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Keep others from removing a folder while the block runs. Any number may use it at once."""
    return _locked(folder, alone=False)


def not_in_use(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Keep others from starting to use a folder while the block runs. Raises InUseError if one does already."""
    return _locked(folder, alone=True)


@contextlib.contextmanager
def _locked(folder: Path, *, alone: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            try:
                descriptor = os.open(folder, os.O_RDONLY | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            except BlockingIOError:
                raise InUseError from None
            except OSError:
                pass  # there is no such folder, or it is on a cluster's file system that has no locks
        yield
