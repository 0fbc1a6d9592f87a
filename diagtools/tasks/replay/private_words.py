"""What must be hidden of a replay's requests and of its model's words, wherever it comes back.

A template or a parser puts them where no pattern would know them. All that a reporter wrote is private. Of what the
user gave for this run, only secrets and personal details are.
"""

from __future__ import annotations

import functools
import json
import re

from diagtools.facts.redact import Redactor
from diagtools.facts.redact.prompts import is_a_phrase
from diagtools.facts.redact.visit_strings import map_strings

# A template or a parser may cut a text at any of these.
_TAG = r"<[^<>\n]{1,60}>"
_BETWEEN_PIECES = re.compile(rf"""{_TAG}|[\n"\\<>{{}}\[\]]""")
_TOKEN_IDS = re.compile(r"(?<=\[)\d+(?:, ?\d+){3,}(?=\])")
_OUR_IDS = {str(number) for number in range(10, 22)}
_START = 8  # letters, by which a value is found


class PrivateWords:
    """Learn every request first, and then hide."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._by_start: dict[str, dict[str, str]] = {}  # each form of a value, with its alias
        self._said: set[str] = set()  # an answer may end in the middle of these
        self.hidden = functools.cache(self._hidden)  # the runs of a search repeat each other

    @property
    def is_in_what_is_said(self) -> bool:
        """Whether the model's words have any."""
        return bool(self._said)

    def add_request(self, path: str, sent: str, *, is_the_reporters: bool) -> None:
        """Learn what is private in a request."""
        aliases = self._redactor.aliases_in(f"{path}\n{sent}")
        if is_the_reporters:
            ids = [ids for ids in _TOKEN_IDS.findall(sent) if has_token_ids(f"[{ids}]")]
            aliases |= {words: self._redactor.prompt(words) for words in ids}
            aliases = self._own_words(_strings_in(sent), aliases) | aliases
        self._add(aliases)

    def add_said(self, text: str, *, is_the_reporters: bool) -> None:
        """Learn what is private in the model's words."""
        aliases = self._redactor.aliases_in(text)
        if is_the_reporters:
            aliases = self._own_words([text], aliases) | aliases
        self._said = set(self._add(aliases))

    def _own_words(self, texts: list[str], known: dict[str, str]) -> dict[str, str]:
        """Return an alias for each phrase, and for each name that stands alone, such as a tool's or a customer's."""
        aliases: dict[str, str] = {}
        for tag in {tag for text in texts for tag in re.findall(_TAG, text)}:  # <function=NAME>
            aliases |= self._redactor.names_in(tag)
        for piece in dict.fromkeys(piece.strip() for text in texts for piece in _BETWEEN_PIECES.split(text)):
            if not is_a_phrase(piece):
                aliases |= {} if piece in known else self._redactor.names_in(piece)
            elif piece.strip(" a"):  # a benchmark's prompt is ours
                aliases[piece] = self._redactor.prompt(piece)
        return aliases

    def _add(self, aliases: dict[str, str]) -> list[str]:
        forms = {form: alias for value, alias in aliases.items() for form in _forms_of(value)}
        for form, alias in forms.items():
            self._by_start.setdefault(form[:_START], {})[form] = alias
        return list(forms)

    @functools.cached_property
    def _lengths(self) -> list[int]:
        return sorted(set(map(len, self._by_start)), reverse=True)

    def _hidden(self, text: str) -> str:
        pieces, done, position = [], 0, 0
        while self._by_start and position < len(text):
            length, alias = self._longest_at(text, position)
            if length:
                pieces += [text[done:position], alias]
                done = position + length
            position += length or 1
        return "".join([*pieces, text[done:]])

    def _longest_at(self, text: str, position: int) -> tuple[int, str]:
        best = 0, ""
        for start in self._lengths:
            for form, alias in self._by_start.get(text[position : position + start], {}).items():
                if text.startswith(form, position):
                    is_in_a_word = len(form) < _START and form.isascii() and _is_in_a_word(text, position, len(form))
                    best = best if is_in_a_word else max(best, (len(form), alias))
                elif form in self._said:
                    pairs = enumerate(zip(form, text[position : position + len(form)] + "\0", strict=False))
                    best = max(best, (next(place for place, (ours, theirs) in pairs if ours != theirs), alias))
        return best


def has_token_ids(sent: str) -> bool:
    """Say whether a request has token ids that are not ours. They are decoded as easily as they were encoded."""
    return any(not set(re.findall(r"\d+", ids)) <= _OUR_IDS for ids in _TOKEN_IDS.findall(sent))


def _is_in_a_word(text: str, position: int, length: int) -> bool:
    before = re.sub(r"\\[nrt]$", " ", text[max(0, position - 2) : position])[-1:]
    return before.isalpha() or text[position + length : position + length + 1].isalpha()


def _strings_in(sent: str) -> list[str]:
    found: list[str] = []

    def note(_: str | None, text: str) -> str:
        found.append(text)
        return text

    try:
        body = json.loads(sent)
        map_strings({**body, "model": ""} if isinstance(body, dict) else body, note)  # which the run has replaced
    except (ValueError, RecursionError):
        return [sent]
    return found


def _forms_of(value: str) -> set[str]:
    """As it is, in JSON, in JSON that is inside JSON, in Python's quotes, and as Jinja writes JSON."""
    escaped, plain = json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]
    for_html = re.sub("[&']", lambda mark: f"\\u{ord(mark[0]):04x}", escaped)
    return {value, plain, escaped, escaped.replace("\\", "\\\\"), repr(value)[1:-1], for_html}
