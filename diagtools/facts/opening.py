"""The reporter's own words."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Opening:
    """A report's title and text, for searching an index. They are not redacted, so they are never stored or shown."""

    title: str = ""
    text: str = ""
    number: int | None = None  # of the issue
    time: int | None = None  # when the issue was opened, in seconds since 1970
    engine: str | None = None  # the package on whose tracker the issue is
    last_post: int | None = None  # when the reporter last wrote a comment
    is_open: bool = False  # the issue is known to be
