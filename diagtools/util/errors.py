"""The errors that callers are meant to catch."""


class InputError(ValueError):
    """The input or an argument cannot be used; the message names the cause in one line."""


def checked_time_limit(seconds: float | None) -> float | None:
    """Return the time limit as given. Raises InputError if it is out of range."""
    if seconds is not None and not 0 < seconds <= 86400:
        raise InputError("the time limit must be over 0 seconds and at most a day")
    return seconds
