"""The settings that an engine's arguments give, and the arguments that were not understood.

>>> from diagtools.ingest.parse.launch.command_words import words_of
>>> read = read_arguments(words_of("--enforce-eager org/m --max-model 99 and so on".split()), "vllm")
>>> {name: fact.value for name, fact in read.settings.items()}, read.unread
({'enforce_eager': 'true', 'model': 'org/m', 'max_model_len': '99'}, ['the words after `--max-model`'])
"""

from __future__ import annotations

import ast
import dataclasses
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from diagtools.engines import flags
from diagtools.engines.flag_aliases import common_name
from diagtools.facts.fact import Fact
from diagtools.facts.launch import NO_VALUE
from diagtools.ingest.parse.launch.command_words import COMMAND, IS_FLAG, PLACEHOLDER, Word, shown, word_of
from diagtools.ingest.parse.options import flatten, parse_expression
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.text import code

_FLAG = lazy_pattern(r"--?[A-Za-z][\w.+-]*")
_NUMBER = lazy_pattern(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")  # as JSON writes one
_ANSWERS = ("true", "false", "0", "1")
_TAKES_SEVERAL = lazy_pattern(
    r"served_model_name|api_key|middleware|\w*(?:_paths|_modules|_patterns|_domains|_processors|_labels|_params|_addrs)"
)
# An unknown word that is likely to hold flags, even where a value could stand: "$@", ${ARGS[@]}, $EXTRA_FLAGS
_HOLDS_FLAGS = lazy_pattern(r"(?i)\$\{?[@*]|\$\{\w+\[[@*]\]|^[$<{][^/]*(?:args|flags|opts|options|params|arguments)\b")
_NOT_SHOWN = lazy_pattern(rf"\$\{{[^}}]*\}}|\$\([^)]*\)|\$[\w@*]+|{PLACEHOLDER}")
_UNKNOWN = "not_shown"


@dataclass
class Arguments:
    """What an engine's arguments say."""

    settings: dict[str, Fact] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # phrases. They quote no value, since one may be a secret.
    flags: list[str] = field(default_factory=list)  # as they were typed


def read_arguments(words: Sequence[Word], server: str | None = None) -> Arguments:
    """Read arguments. With the engine whose `server` takes them, the start of a flag is read as the flag."""
    read, position, last = Arguments(), 0, None
    while position < len(words):
        word = words[position]
        position += 1
        flag = word.text.partition("=")[0]
        if _FLAG.fullmatch(flag) and (word.is_known or flag != word.text) and not flag.endswith("..."):
            following = list(takewhile(lambda later: not IS_FLAG.match(later.text), words[position : position + 500]))
            position += _read_flag(word, following, server, read)
            last = flag
        elif _is_the_model(word, position, read):
            read.settings["model"] = word.fact
            if word.is_elided or (not word.is_known and _HOLDS_FLAGS.search(word.text)):
                read.unread.append(_described(word, last))
        elif word.text.strip() not in ("", "--"):
            read.unread.append(_described(word, last))
    read.unread = list(dict.fromkeys(read.unread))
    return read


def _is_the_model(word: Word, position: int, read: Arguments) -> bool:
    if "model" in read.settings or word.text.startswith("-") or not word.text.strip():
        return False
    return position == 1 or (word.is_known and "/" in word.text) or "model" in word.text.lower()


def _described(word: Word, last_flag: str | None) -> str:
    if reference := _NOT_SHOWN.search(word.text) if not word.is_known else None:
        return shown(reference[0])
    kind = "what is left out" if word.is_elided else "the words"
    return f"{kind} after {code(last_flag, 60)}" if last_flag else f"{kind} before the first flag"


def _read_flag(word: Word, following: list[Word], server: str | None, read: Arguments) -> int:
    """Add a flag's setting, and return how many of the following words it takes."""
    flag, equals, attached = word.text.partition("=")
    place = word.fact.place
    read.flags.append(flag)
    if level := re.fullmatch(r"-O=?(\d)", word.text):
        read.settings["optimization_level"] = Fact(level[1], place)
        return 0
    name = flags.option_of(flag, server)
    if equals and (attached or not following):
        _set(name, word.part(attached), flag, read)
        return 0
    spaced = len(following) > 1 and following[0].text == "="  # `--tp = 2`
    values = _values(name, following[spaced:], server)
    if len(values) > 1:
        _set(name, _as_a_list(values), flag, read)
    elif values:
        _set(name, values[0], flag, read)
    elif server and flags.takes_a_number(server, common_name(name)):
        read.settings[common_name(name)] = Fact(None, place, note=NO_VALUE)
        read.unread.append(f"the value of {code(flag, 60)}")
    elif name.startswith("no_"):
        read.settings[name[3:]] = Fact("false", place)
    else:
        read.settings[common_name(name)] = Fact("true", place)
    return spaced + len(values)


def _values(name: str, following: list[Word], server: str | None) -> list[Word]:
    """Return the words that are a flag's value. Several numbers, as in `--cuda-graph-bs 1 2 4`, are a list."""
    if not following:
        return []
    first = following[0]
    if server and flags.is_a_switch(server, name):
        return [first] if first.text.lower() in _ANSWERS else []
    if _TAKES_SEVERAL.fullmatch(name):
        return [first, *takewhile(lambda word: word.is_known, following[1:])]
    return list(takewhile(lambda word: _NUMBER.fullmatch(word.text), following)) or [first]


def _as_a_list(values: list[Word]) -> Word:
    items = (word.text if _NUMBER.fullmatch(word.text) else json.dumps(word.text) for word in values)
    return values[0].part(f"[{', '.join(items)}]")


def _set(name: str, value: Word, flag: str, read: Arguments) -> None:
    text = value.text.strip()
    place = value.fact.place or COMMAND
    is_json = text.startswith("{") and not re.fullmatch(PLACEHOLDER, text)
    node = None
    if is_json:  # an unknown value inside it costs only its own member
        node = parse_expression(text if value.is_known else _NOT_SHOWN.sub(_UNKNOWN, text))
    if isinstance(node, ast.Dict) and all(isinstance(key, ast.Constant) for key in node.keys):
        for member, fact in flatten(name, node, place, {}):
            is_shown = fact.value is not None and _UNKNOWN not in fact.value
            read.settings[member] = fact if is_shown else Fact(None, place, note=value.fact.note or fact.note)
        return
    # A quote in the wrong place takes the next flags into the value.
    is_damaged = (
        (is_json and name.endswith("config")) or (value.is_known and re.search(r"\s--[a-z]", text)) or value.is_elided
    )
    if is_damaged or (not value.is_known and _HOLDS_FLAGS.search(text) and not name.endswith(("args", "params"))):
        read.unread.append(f"the value of {code(flag, 60)}")
        value = Word(text, dataclasses.replace(word_of("…", place).fact, note="it was not understood"))
    read.settings[common_name(name)] = value.fact
