"""The errors that callers are meant to catch."""

import contextlib
import errno
from collections.abc import Iterator


class InputError(ValueError):
    """The input or an argument cannot be used; the message names the cause in one line."""


def checked_time_limit(seconds: float | None) -> float | None:
    """Return the time limit as given. Raises InputError if it is out of range."""
    if seconds is not None and not 0 < seconds <= 86400:
        raise InputError("the time limit must be over 0 seconds and at most a day")
    return seconds


def is_full_disk(error: BaseException) -> bool:
    """Say whether a write failed for want of room: on the disk, in a quota, or under a limit on a file's size."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def writing_temporary(what: str) -> Iterator[None]:
    """Raise InputError if the block runs out of room, so that the input that it reads is not blamed."""
    try:
        yield
    except OSError as error:
        if not is_full_disk(error):
            raise
        cause = str(error.strerror).lower()
        raise InputError(f"cannot write {what} to the temporary folder: {cause}; TMPDIR names another") from error
