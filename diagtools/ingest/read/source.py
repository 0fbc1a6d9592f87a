"""One part of a report, as text."""

from __future__ import annotations

from dataclasses import dataclass, field

from diagtools.facts.opening import Opening


@dataclass(frozen=True)
class Source:
    """One file, post or paste of a report."""

    name: str
    text: str
    jumps: dict[int, int] = field(default_factory=dict)  # in an excerpt: where a piece starts, and its true line number
    post: int | None = None  # where it is known: 0 for the reporter's words, and another number for anyone else's
    notes: tuple[str, ...] = ()  # what the reader should know of how it was read
    issue: Opening | None = None  # for an issue's opening post: its title, number and time

    def true_number(self, number: int) -> int:
        """Return the number that a line of an excerpt has in the whole file."""
        start = max((position for position in self.jumps if position < number), default=None)
        return number if start is None else self.jumps[start] + number - 1 - start
