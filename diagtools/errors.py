"""The errors that callers are meant to catch."""


class InputError(ValueError):
    """The input or an argument cannot be used; the message names the cause in one line."""
