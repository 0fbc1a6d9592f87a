"""Everything in a text that its context marks as sensitive."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property

from diagtools.facts.redact.bindings import named_values
from diagtools.facts.redact.finder import Span
from diagtools.facts.redact.id_numbers import identifying_numbers
from diagtools.facts.redact.personal_forms import names_by_form
from diagtools.facts.redact.secret_forms import secrets_by_form
from diagtools.facts.redact.unescaped import Reading, readings_of


class Searched:
    """A text, and the values in it that are worth learning. Searching is costly, and hiding needs it too."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _readings(self) -> list[Reading]:
        return list(readings_of(self.text))

    @cached_property
    def spans(self) -> list[Span]:
        """What the search finds. Whoever knows it already may set it."""
        found = self.more(named_values, secrets_by_form, names_by_form, identifying_numbers)
        return list(dict.fromkeys(found))  # two searches often find the same

    def more(self, *searches: Callable[[Reading], Iterable[Span]]) -> list[Span]:
        """Run these searches on the text, and return their spans with offsets in the text as it was given."""
        found: list[Span] = []
        for reading in self._readings:
            spans = [span for search in searches for span in search(reading) if span.end > span.start]
            if reading.is_decoded:
                spans = [
                    Span(*reading.in_original(span.start, span.end), span.kind, span.value, span.is_guess)
                    for span in spans
                ]
            found += spans
        if "\\" not in self.text:
            return found
        # Read as it is, `\\nann@corp.example` starts at the escape's letter.
        places = {(span.start, span.end) for span in found}
        return [
            span
            for span in found
            if not ((span.start + 1, span.end) in places and self.text[span.start - 1 : span.start] == "\\")
        ]
