"""The fast ways to search must find what the plain patterns find."""

import random
import re
import sys

import pytest
from leaky_forms import FORMS

from diagtools.facts.redact import (
    Redactor,
    addresses,
    hints,
    id_numbers,
    known_values,
    personal_forms,
    prompts,
    secret_forms,
)
from diagtools.facts.redact.finder import Finder
from diagtools.facts.redact.unescaped import Reading

ODD = "éß²٣密 \t\n\r\0\x1c\x85\xa0\\/-_.:=@$\"'aZ09"


def finders_in(values):
    for value in values:
        if isinstance(value, Finder):
            yield value
        elif isinstance(value, list | tuple):
            yield from finders_in(value)


MODULES = (addresses, id_numbers, personal_forms, prompts, secret_forms)
FINDERS = [finder for module in MODULES for finder in finders_in(vars(module).values())]


def damaged_text(seed, samples):
    """Each sample as it is, and then with an odd character in it."""
    draw, lines = random.Random(seed), list(samples)
    for sample in samples * 4:
        at = draw.randrange(len(sample) + 1)
        lines.append(sample[:at] + draw.choice(ODD) + sample[at + draw.randrange(2) :])
    return "\n".join(lines)


def leaky_text(seed):
    return damaged_text(seed, [re.sub("[⟦⟧]", "", form) for _, form in FORMS])


@pytest.fixture
def scanning(monkeypatch):
    pytest.importorskip("hyperscan")
    monkeypatch.setattr(hints, "_WORTH_A_SCANNER", 0)


def test_every_pattern_finds_its_sample_through_its_hints():
    assert len(FINDERS) > 60
    assert [finder.sample for finder in FINDERS if not list(finder.matches(Reading(finder.sample)))] == []


@pytest.mark.parametrize("seed", range(3))
def test_the_scan_finds_every_line_that_has_a_hint(scanning, seed):
    bare_hints = [hint for hint in hints._ALL_HINTS if re.escape(hint) == hint]
    others = ["$é$", "hosté ", "&#é9; %3A \\n", "a_ip a-server", "pat sig=", "2026-03-04T10:00:00+01:00"]
    text = hints.HintedText(damaged_text(seed, [finder.sample for finder in FINDERS] + bare_hints + others))
    assert list(text._scanned) == hints._ALL_HINTS
    lines = list(re.finditer("[^\n]+", text.lowered))
    for hint in hints._ALL_HINTS:
        pattern = re.compile(hint)
        assert text.lines_with((hint,)) == [line.span() for line in lines if pattern.search(line[0])], hint


def test_the_result_is_the_same_without_hyperscan(scanning, monkeypatch):
    text = leaky_text(0)
    scanned = Redactor().text(text)
    monkeypatch.setitem(sys.modules, "hyperscan", None)
    monkeypatch.setattr(hints, "_scanner", hints._scanner.__wrapped__)
    assert not hints.HintedText(text)._scanned
    assert Redactor().text(text) == scanned != text


def test_a_short_report_does_not_wait_for_the_scanner(monkeypatch):
    monkeypatch.setattr(hints, "_characters_seen", 0)
    assert not hints.HintedText("a line\n" * 10_000)._scanned


def test_long_words_are_those_of_the_plain_pattern():
    text = leaky_text(1)
    plain = [match.span() for match in re.finditer(secret_forms._LONG_WORD, text)]
    assert plain and [match.span() for match in secret_forms._long_words(text)] == plain


@pytest.mark.parametrize("count", [5, 500])
def test_a_known_value_is_found_wherever_it_is_a_whole_word(count):
    text = leaky_text(2)
    words = list(re.finditer("[A-Za-z0-9]+", text))
    values = {words[0][0], words[-1][0], *(word[0] for word in random.Random(0).sample(words, count))}
    known = known_values.KnownValues()
    for value in values:
        known.add("secret", value)
    found = sorted((span.start, span.end) for span in known.spans(Reading(text)))
    assert found == [word.span() for word in words if word[0] in values]
