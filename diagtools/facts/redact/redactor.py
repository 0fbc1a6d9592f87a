"""Replace sensitive values, always with the same alias for the same value. Best effort."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import TypeVar, cast

from diagtools.facts.redact.addresses import addresses
from diagtools.facts.redact.finder import ALIAS, KINDS, Span
from diagtools.facts.redact.kept_facts import ReadByRules, input_name, kept_facts
from diagtools.facts.redact.known_values import KnownValues
from diagtools.facts.redact.name_meanings import meaning_of
from diagtools.facts.redact.personal import is_personal
from diagtools.facts.redact.private_paths import private_folders
from diagtools.facts.redact.prompts import prompts
from diagtools.facts.redact.replacing import merged, replaced
from diagtools.facts.redact.sensitive_spans import Searched
from diagtools.facts.redact.strange_words import all_strange_words
from diagtools.facts.redact.unescaped import APART, Reading
from diagtools.facts.redact.value_bounds import line_before
from diagtools.facts.redact.value_looks import could_be_secret
from diagtools.facts.redact.visit_strings import map_strings
from diagtools.facts.report import Report
from diagtools.util.text import listing

T = TypeVar("T")
Named = tuple[str | None, str]  # a string, and the name of the setting or version that it is the value of
# Shorter secrets are replaced only where their context shows: elsewhere they may be ordinary words or numbers.
_DISTINCTIVE, _DISTINCTIVE_IF_MIXED = 8, 5
# For each kind of value. It fits about 75,000 tokens, and keeps a log with a new one on every line within bounds.
_MEMORY, _COST_OF_A_VALUE = 32 << 20, 400


class Redactor:
    """Replaces secrets and personal details with aliases, and remembers which alias each value got."""

    def __init__(self) -> None:
        self._known = KnownValues()
        self._own: dict[str, str] = {}  # the local machine's user and host names, to their kind
        self._aliases: dict[str, str] = {}
        self._last_number: Counter[str] = Counter()
        self._memory_used: Counter[str] = Counter()
        self._too_many: set[str] = set()
        self.replaced: Counter[str] = Counter()
        self.read_by_rules = ReadByRules()

    def summary(self) -> str:
        """Return a sentence or two on what was replaced, or an empty string if nothing was."""
        counts = [f"{count:,} {_plural(kind) if count > 1 else KINDS[kind]}" for kind, count in self.replaced.items()]
        summary = f"Redacted {listing(counts)}." if counts else ""
        if self._too_many:
            summary += (
                f" There were too many different {listing(map(_plural, sorted(self._too_many)))} to remember. "
                "The later ones have no number, and are replaced only where their context shows what they are."
            )
        return summary

    def know(self, kind: str, name: str) -> None:
        """Register a user or host name of the local machine.

        In a path or a setting it is then replaced even inside a longer name.
        """
        if is_personal(name):
            self._own[name] = kind
            self._known.add(kind, name)

    def learn(self, searched: Searched) -> None:
        """Remember the sensitive values found in a text, to recognise them later without their context."""
        # A text that was redacted before keeps its aliases, and new ones go on from there.
        for kind, number in ALIAS.findall(searched.text):
            self._last_number[kind] = max(self._last_number[kind], int(number or 0))
        for span in searched.spans:
            for value in {span.value, searched.text[span.start : span.end]}:
                self._learn_value(span.kind, value)

    def _learn_value(self, kind: str, value: str) -> None:
        if kind == "secret":
            is_mixed = not value.isalpha() and not value.isdecimal()
            is_worth_it = len(value) >= (_DISTINCTIVE_IF_MIXED if is_mixed else _DISTINCTIVE)
        else:
            # The others are known by their form.
            is_worth_it = kind in ("user", "host") or (kind == "id" and len(value) >= _DISTINCTIVE)
        if is_worth_it and value not in self._known and self._has_room(kind, value):
            self._known.add(kind, value)
            # A host is also called by the first part of its full name.
            short = value.partition(".")[0]
            if kind == "host" and not short.isalpha() and is_personal(short):
                self._learn_value(kind, short)

    def _has_room(self, kind: str, value: str) -> bool:
        self._memory_used[kind] += len(value) + _COST_OF_A_VALUE
        if self._memory_used[kind] > _MEMORY:
            self._too_many.add(kind)
        return kind not in self._too_many

    def text(self, text: str, *, keeps_prompts: bool = False) -> str:
        """Return the text with each sensitive value replaced by its alias."""
        searched = Searched(text)
        self.learn(searched)
        return self.hide(text, self.spans_to_hide(searched, keeps_prompts=keeps_prompts), 0, len(text))

    def aliases_in(self, text: str) -> dict[str, str]:
        """Return each secret and personal detail of a text with its alias, to hide them in what is made from it."""
        searched = Searched(text)
        self.learn(searched)
        spans = self.spans_to_hide(searched, keeps_prompts=True)
        return {text[span.start : span.end]: self._alias(span.kind, span.value) for span in spans}

    def names_in(self, text: str) -> dict[str, str]:
        """Return each word of a text that the engines never use, with its alias."""
        return {span.value: self._alias(span.kind, span.value) for span in all_strange_words(text)}

    def spans_to_hide(self, searched: Searched, *, keeps_prompts: bool = False) -> list[Span]:
        """Return the spans to replace in a text, in order and apart."""
        # These show wherever they stand, so there is nothing to learn of them.
        by_form = searched.more(addresses, private_folders, *([] if keeps_prompts else [prompts]))
        found = [*searched.spans, *by_form, *searched.more(self._known.spans, self._own_names)]
        if aliases := [alias.span() for alias in ALIAS.finditer(searched.text)]:
            found = [span for span in found if not _is_inside(span, aliases)]
        return merged(found)

    def hide(self, text: str, spans: list[Span], start: int, end: int) -> str:
        """Return the text from `start` to `end`, with an alias in place of each span."""
        return replaced(text, spans, self._alias, start, end)

    def _own_names(self, reading: Reading) -> Iterator[Span]:
        text = reading.text
        for name, kind in self._own.items():
            for match in re.finditer(rf"(?<![a-z]){re.escape(name.lower())}(?![a-z])", reading.lowered):
                line = line_before(text, match.start(), 2000)
                word = line.rpartition(" ")[2] + re.split(r"\s", text[match.end() : match.end() + 200])[0]
                if "/" in word or "\\" in word or re.match(r"[A-Z][A-Z0-9_]*=", line):
                    yield Span(*match.span(), kind, name)

    def _alias(self, kind: str, value: str) -> str:
        if value not in self._aliases:
            if value not in self._known and not self._has_room(kind, value):
                return f"<{kind}>"
            self.replaced[kind] += 1
            self._last_number[kind] += 1
            self._aliases[value] = f"<{kind}-{self._last_number[kind]}>"
        return self._aliases[value]

    def data(self, value: T) -> T:
        """Return facts or JSON data with every string redacted. A report keeps only what is known to be harmless."""
        found: dict[Named, None] = {}

        def note(name: str | None, text: str) -> str:
            found[name, text] = None
            return text

        map_strings(value, note)
        clean = self._changed(list(found))
        if clean:
            value = map_strings(value, lambda name, text: clean.get((name, text), text))
        if not isinstance(value, Report):
            return value
        if value.settings_are_whole:
            # `check` replays with the real values, and a model's last two folders then look like an id on the hub.
            for folder in (name for name, alias in self._aliases.items() if alias.startswith("<folder")):
                self._known.add("folder", folder)
        return cast(T, kept_facts(value, self._alias, self.read_by_rules))

    def file_name(self, name: str) -> str:
        """Return the name of an input as the facts have it: an alias, unless it is made of plain words."""
        return input_name(self.text(name), self._alias)

    def prompt(self, text: str) -> str:
        """Return the alias that stands for all of a user's text."""
        return self._alias("text", text)

    def setting(self, name: str, value: str) -> str:
        """Return a setting's value redacted. Its name may mark it as a secret or as a version."""
        return self._changed([(name, value)]).get((name, value), value)

    def _changed(self, strings: list[Named]) -> dict[Named, str]:
        """Return the strings that change. They are searched as one text, each after its name, which may mark it."""
        secrets = [string for string in strings if _is_secret(*string)]
        others = [string for string in strings if not _is_secret(*string) and not _is_version(*string)]
        texts = [text if name is None else f"{name}={text}" for name, text in others]
        searched = Searched(APART.join(texts))
        self.learn(searched)
        for _, secret in secrets:
            self._learn_value("secret", secret)
        changed = {string: self._alias("secret", string[1]) for string in secrets}
        spans = self.spans_to_hide(searched)
        starts = [0, *accumulate(len(text) + len(APART) for text in texts)]
        for position in dict.fromkeys(bisect_right(starts, span.start) - 1 for span in spans):
            string, end = others[position], starts[position] + len(texts[position])
            changed[string] = self.hide(searched.text, spans, end - len(string[1]), end)
        return changed


def _is_inside(span: Span, places: list[tuple[int, int]]) -> bool:
    before = bisect_right(places, span.start, key=lambda place: place[0])
    return before > 0 and span.end <= places[before - 1][1]


def _plural(kind: str) -> str:
    return KINDS[kind] + ("es" if KINDS[kind].endswith("s") else "s")


def _is_secret(name: str | None, value: str) -> bool:
    meaning = meaning_of(name) if name else None
    return meaning is not None and meaning.kind == "secret" and could_be_secret(value, meaning.certainty)


def _is_version(name: str | None, value: str) -> bool:
    return name is not None and name.lower().endswith("version") and bool(re.fullmatch(r"\d[\w.+!-]*", value))
