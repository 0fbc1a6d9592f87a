"""One word of a command, and the ways in which people leave a value out."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from typing import NamedTuple

from diagtools.engines.registry import SERVERS
from diagtools.facts.fact import Fact, Place
from diagtools.facts.redact.finder import KINDS
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import code

COMMAND = Place("the command", 0)
_LAUNCHES = "|".join(server.launch_pattern for server in SERVERS.values())
_APART = r"(?<![A-Za-z0-9_-])"  # Chinese has no space before a command
ENGINE_COMMAND = lazy_pattern(rf"{_APART}(?:{_LAUNCHES})(?![\w-])")
CONTAINER_COMMAND = lazy_pattern(rf"{_APART}(?:docker|podman|nerdctl|nvidia-docker)\s+(?:container\s+)?run(?![\w-])")
ANY_COMMAND = lazy_pattern(f"{ENGINE_COMMAND.pattern}|{CONTAINER_COMMAND.pattern}")
IS_FLAG = lazy_pattern(r"--?[A-Za-z]")
# What a reader is meant to fill in.
PLACEHOLDER = (
    r"<(?![\s(<&])[^<>\n|;&]{1,80}(?<!\s)(?<!\s\d)>"  # <worker ip>, but not `<in 2>err`
    r"|\{\{[^{}\n]{1,80}\}\}"  # {{ .Values.model }}
    r"|(?<!\$)\{[A-Za-z_][\w.]{0,80}\}"  # {model_path}
)
_HAS_A_PLACEHOLDER = lazy_pattern(rf"{PLACEHOLDER}|\$[{{(]?[A-Za-z_]")  # or a variable that another shell expands
_OUR_ALIAS = lazy_pattern(rf"<(?:{'|'.join(KINDS)})-\d+>")
_ELIDED = lazy_pattern(r"(?:\.\.\.|…)[\])]?$|^\[[A-Za-z][\w -]*\]$")  # `...`, `[options]`
_ASSIGNMENT = lazy_pattern(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


class Word(NamedTuple):
    """A word as far as it is known. If its value is unknown, `text` still has the parts that are known."""

    text: str
    fact: Fact

    @property
    def is_known(self) -> bool:
        """Whether the text is the word's value."""
        return self.fact.value is not None

    @property
    def is_elided(self) -> bool:
        """Whether the word marks a cut, which may hide any number of words."""
        return bool(_ELIDED.search(self.text))

    @property
    def program(self) -> str:
        """The name of the program that the word names, without its folder."""
        return self.text.rpartition("/")[2]

    def part(self, text: str) -> Word:
        """Return a part of the word, such as what follows its `=`."""
        return Word(text, dataclasses.replace(self.fact, value=text) if self.is_known else self.fact)

    def assignment(self) -> tuple[str, Fact] | None:
        """Return the name and the value in a word such as `TP=4`, or None if it is not an assignment."""
        match = _ASSIGNMENT.fullmatch(self.text)
        return (match[1], self.part(match[2]).fact) if match else None


def word_of(text: str, place: Place) -> Word:
    """Return a word that no shell will expand again. A placeholder's value is unknown.

    >>> [word_of(text, COMMAND).is_known for text in ("org/m", "<ip>:5000", "...", '{"start": "<think>"}')]
    [True, False, False, True]
    """
    holds_text = '"' in text or text.startswith("{'")  # JSON or a template, in which such marks are meant
    # A redacted paste gives the same facts as one that is redacted here.
    if _ELIDED.search(text) or (not holds_text and _HAS_A_PLACEHOLDER.search(_OUR_ALIAS.sub("x", text))):
        return Word(text, Fact(None, place, note="it is left out, or a placeholder stands for it"))
    return Word(text, Fact(text, place))


def words_of(texts: Iterable[str], place: Place = COMMAND) -> list[Word]:
    """Return words that no shell will expand again."""
    return [word_of(text, place) for text in texts]


def shown(source: str) -> str:
    """Return a piece of a script for a sentence, without the braces that were added for the parser."""
    return code(re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", source), 60)


def unknown_word(text: str, reference: str, place: Place) -> Word:
    """Return a word that holds a `reference`, such as `$HOST`, whose value is not shown."""
    return Word(text, Fact(None, place, note=f"it depends on {shown(reference)}, whose value is not shown"))
