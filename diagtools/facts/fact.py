"""One fact, with where it came from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Origin = Literal["reported", "measured", "inferred", "default", "user"]


@dataclass(frozen=True)
class Place:
    source: str
    line: int

    def __str__(self) -> str:
        return f"{self.source}:{self.line}"


@dataclass(frozen=True)
class Fact:
    """A value as printed. None is unknown; `note` then gives the reason, and otherwise an inference's basis."""

    value: str | None
    place: Place | None = None
    origin: Origin = "reported"
    note: str | None = None

    @property
    def number(self) -> int | None:
        text = self.value or ""
        return int(text) if text.isdecimal() and len(text) < 19 else None

    @property
    def switch(self) -> bool | None:
        return {"1": True, "true": True, "0": False, "false": False}.get((self.value or "").lower())


UNKNOWN = Fact(None, note="not in the report")


@dataclass(frozen=True)
class Quote:
    """A line of the report, kept as evidence under the name of the signature that it matched."""

    signature: str
    text: str
    place: Place
