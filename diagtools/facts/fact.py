"""One fact, with where it came from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Origin = Literal["reported", "measured", "inferred", "default", "user"]


@dataclass(frozen=True)
class Place:
    """A line of a source: where a fact was read."""

    source: str
    line: int  # 0 where the source has no lines, as on the live machine

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


@dataclass(frozen=True)
class Fact:
    """A value as it was printed, with where it came from.

    A value of None is unknown, and `note` then gives the reason. For an inferred value, `note` gives the basis.
    """

    value: str | None
    place: Place | None = None
    origin: Origin = "reported"
    note: str | None = None
    # Why there is no value, where that is not a failure to learn it: no such thing exists, or nobody asked.
    gap: Literal["absent", "skipped"] | None = None

    @property
    def number(self) -> int | None:
        """The value as a whole number, or None if it is not one."""
        text = self.value or ""
        return int(text) if text.isdecimal() and len(text) < 19 else None

    @property
    def switch(self) -> bool | None:
        """The value as a boolean, or None if it is not 1, 0, true or false."""
        return {"1": True, "true": True, "0": False, "false": False}.get((self.value or "").lower())


UNKNOWN = Fact(None, note="not in the report")


def absent(reason: str) -> Fact:
    """Return the fact that something does not exist on the machine, with the reason."""
    return Fact(None, origin="measured", note=reason, gap="absent")


@dataclass(frozen=True)
class Quote:
    """A line of the report, kept as evidence under the name of the signature that it matched."""

    signature: str
    text: str
    place: Place
    level: str | None = None  # the logger's
    survived: bool | None = None  # True if the server came up after it
