"""The words that the engines and their libraries use. A word that they never use may be somebody's name.

`make release` writes the list, with scripts/write_vocabulary.py.
"""

from __future__ import annotations

import functools
import re
import string
from pathlib import Path

from diagtools.engines import release_tables

WORD_LIST = Path(release_tables.__file__).with_name("tables") / "vocabulary.txt"
SHORTEST_WORD = 3  # anything shorter is an abbreviation: tp, fp, v
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENDINGS = ("s", "es", "d", "ed", "ing", "ly")


def words_in(text: str) -> list[str]:
    """Return the words of a text in lower case, with names from code taken apart.

    >>> words_in("KVCacheManager.free_fp8")
    ['kv', 'cache', 'manager', 'free', 'fp']
    """
    return [word.lower() for word in _WORD.findall(text)]


@functools.lru_cache(16384)
def is_known(name: str) -> bool:
    """Return whether a name is made only of the engines' words and of numbers.

    >>> is_known("flashinfer_cutlass"), is_known("round-robin"), is_known("marguerite_run2")
    (True, True, False)
    """
    if not name.isascii() and any(letter.isalpha() and not letter.isascii() for letter in name):
        return False
    return name.lower() in _vocabulary() or all(map(_is_a_known_word, words_in(name)))


def is_misspelt(word: str) -> bool:
    """Return whether a long word is a known one with one letter more or less, or with two letters swapped.

    >>> is_misspelt("enought"), is_misspelt("applicaiton"), is_misspelt("marguerite")
    (True, True, False)
    """
    if not (word.isalpha() and 7 <= len(word) <= 24):
        return False
    for at in range(1, len(word)):
        start, end = word[:at], word[at:]
        spellings = [start + end[1:], start + end[1:2] + end[0] + end[2:]]
        if not _vocabulary().isdisjoint([*spellings, *(start + letter + end for letter in string.ascii_lowercase)]):
            return True
    return False


def _is_a_known_word(word: str) -> bool:
    known = _vocabulary()
    if len(word) < SHORTEST_WORD or word in known:
        return True
    stems = [word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending)]
    return any(len(stem) > SHORTEST_WORD and stem in known for stem in stems)


@functools.cache
def _vocabulary() -> frozenset[str]:
    return frozenset(WORD_LIST.read_text(encoding="ascii").split())
