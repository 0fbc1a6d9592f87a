"""Remember the values that their context marked as sensitive, to find them again where they have no such context."""

from __future__ import annotations

import re
from collections.abc import Iterator

from diagtools.engines.registry import ANY_ENGINE
from diagtools.facts.redact.finder import Span
from diagtools.facts.redact.unescaped import Reading, compiled

_WORD = re.compile("[A-Za-z0-9]+")
_REACH = 200
# A path below one of these names a package's files, whatever the user is called.
_IN_A_PACKAGE = rf"(?:-packages|(?<![\w-])(?:{ANY_ENGINE}|torch|triton))/[\w/.-]*$"


class KnownValues:
    """A set of sensitive values that can be searched for in a text.

    The text is read word by word and each word is looked up, so the number of values costs nothing.
    """

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        # By a value's first word: how much stands before that word, and the value's length.
        self._shapes: dict[str, tuple[tuple[int, int], ...]] = {}

    def __contains__(self, value: str) -> bool:
        return value in self._kinds

    def add(self, kind: str, value: str) -> None:
        """Remember a value and its kind."""
        if first := _WORD.search(value):
            self._kinds.setdefault(value, kind)
            shape, shapes = (first.start(), len(value)), self._shapes.get(first[0], ())
            if shape not in shapes:
                self._shapes[first[0]] = (*shapes, shape)

    def spans(self, reading: Reading) -> Iterator[Span]:
        """Yield each place where a remembered value occurs in a text."""
        text, shapes = reading.text, self._shapes
        if not shapes:
            return
        for word in _WORD.finditer(text):
            for lead, length in shapes.get(word[0], ()):
                start = word.start() - lead
                value = text[start : start + length]
                kind = self._kinds.get(value)
                if kind == "secret" or (kind and _stands_as_a_name(text, start, start + length)):
                    yield Span(start, start + length, kind, value)


def _stands_as_a_name(text: str, start: int, end: int) -> bool:
    if _WORD.match(text, end, end + 1):
        return False
    if not text[start:end].isalpha():
        return True
    # A name of letters alone could be an ordinary word, so it counts only in a path, a file's name or an address.
    before = compiled(r"""[^\s"'=\0]*$""").search(text[max(0, start - _REACH) : start])[0]  # type: ignore[index]
    after = compiled(r"""[^\s"',\0]*""").match(text, end, end + _REACH)[0]  # type: ignore[index]
    if after.endswith(".py") and compiled(_IN_A_PACKAGE).search(before):
        return False
    is_alone = text[max(0, start - 2) : start] in ("", "\0\n") and text[end : end + 2] in ("", "\n\0")
    in_path = "/" in before or "\\" in before or before.endswith(("@", "~"))
    return is_alone or in_path or bool(compiled(r"@|:\d{2}|[\w.-]*\.(?:log|out|err|txt|json)\b").match(after))
