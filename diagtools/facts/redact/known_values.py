"""Remember the values that their context marked as sensitive, to find them again where they have no such context."""

from __future__ import annotations

import re
from collections.abc import Iterator

from diagtools.engines.registry import ANY_ENGINE
from diagtools.facts.redact.finder import Span
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.unescaped import Reading
from diagtools.facts.redact.value_bounds import text_before
from diagtools.facts.redact.vocabulary import is_known

_WORD = re.compile("[A-Za-z0-9]+")
_ONLY_WORDS = bytes(code if bytes([code]).isalnum() else ord(" ") for code in range(256))
_REACH = 200
_FEW = 40  # up to here, one search for each value is faster than reading every word
# A path below one of these names a package's files, whatever the user is called.
_IN_A_PACKAGE = rf"(?:-packages|(?<![\w-])(?:{ANY_ENGINE}|torch|triton))/[\w/.-]*$"


class KnownValues:
    """A set of sensitive values that can be searched for in a text.

    With many values, the text is read word by word and each word is looked up, so their number costs nothing.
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
        text = reading.text
        if not self._shapes:
            return
        for word, at in self._first_words_in(text):
            for lead, length in self._shapes[word]:
                start = at - lead
                value = text[start : start + length]
                kind = self._kinds.get(value)
                if kind == "secret" or (kind and _stands_as_a_name(text, start, start + length)):
                    yield Span(start, start + length, kind, value)

    def _first_words_in(self, text: str) -> Iterator[tuple[str, int]]:
        # With a space before and after each word, `find` matches only whole words. It points at the space before.
        spaced = f" {text} ".encode("ascii", "replace").translate(_ONLY_WORDS).decode()
        if len(self._shapes) > _FEW:
            at = -1
            for word in filter(self._shapes.__contains__, spaced.split()):
                at = spaced.find(f" {word} ", at + 1)
                yield word, at
            return
        for word in self._shapes:
            at = -1
            while (at := spaced.find(f" {word} ", at + 1)) >= 0:
                yield word, at


def _stands_as_a_name(text: str, start: int, end: int) -> bool:
    if _WORD.match(text, end, end + 1):
        return False
    if not text[start:end].isalpha() or not is_known(text[start:end]):
        return True
    # A name that is also an ordinary word counts only in a path, a file's name or an address.
    # The word before it, read backwards. A path may be wrapped, so one line break does not end it.
    backwards = text_before(text, start, _REACH).removesuffix("\n")[::-1]
    before = compiled(r"""[^\s"'=\0]*""").match(backwards)[0][::-1]  # type: ignore[index]
    after = compiled(r"""[^\s"',\0]*""").match(text, end, end + _REACH)[0]  # type: ignore[index]
    if after.endswith(".py") and compiled(_IN_A_PACKAGE).search(before):
        return False
    is_alone = text_before(text, start, 2) in ("", "\0\n") and text[end : end + 2] in ("", "\n\0")
    in_path = "/" in before or "\\" in before or before.endswith(("@", "~"))
    return is_alone or in_path or bool(compiled(r"@|:\d{2}|[\w.-]*\.(?:log|out|err|txt|json)\b").match(after))
