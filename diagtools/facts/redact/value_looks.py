"""What a value looks like. The less its name says, the more this decides."""

from __future__ import annotations

import functools
import re

from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.name_meanings import Certainty, words
from diagtools.facts.redact.vocabulary import SHORTEST_WORD, is_known, words_in

_PLACEHOLDER = r"""(?x)
    (?i: none | null | nil | true | false | yes | no | on | off | empty | unset | redacted | undefined ) (?:\):)?
  | [*.…\#xX_-]+ | \d{1,3}
  | \$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|\d|env:\w+)    # $NAME
  | \$?\{+[\w\s.:?|!()\[\]"'-]*\}*               # ${NAME} {name}
  | \$\(.*                                       # $(cmd)
  | %\w+% | %\(?\w*\)?s                          # %NAME% %(name)s
  | <.*> | <[\w|-]*$                             # <your key>
  | \[(?i:redacted|masked|hidden)\]
"""
# What follows a name in a sentence or a signature: "pass the --api-key option", `api_key: str`.
ORDINARY_WORDS = words(
    "a an and are argument as at be but by can flag for from if in is it must not of option or parameter set should "
    "that the this to was when will with required missing invalid expired optional str string bool int bytes"
)
_QUANTITY = r"[-+]?[\d,]*\.?\d+(?:e[-+]?\d+)?[A-Za-z/%]{0,6}|0x[0-9a-f]{1,16}|v?\d+(?:\.\d+)+\S*"
_PATH = r"(?:~|\.{1,2})?/[\w./@-]*|[A-Za-z]:\\.*"
_NAME_OF_A_THING = r"""(?x)
    [A-Za-z_]+ (?:[._]\w+)* \.[A-Za-z_]+    # a name in code, or a file: args.key
  | [\w.-]+ (?:/[\w.:@-]+)+                 # a model or an image: org/model-8B
  | \w+://.*                                # a URL
  | [\w.]+ [(\[] .*                         # a call or a look-up: keys[0]
"""
# A number format, a tile or a network card: w4a16g128, m16n8k16, enp49s0f0
_A_FORMAT = r"(?i)(?:(?:[wagemnkb]|b?fp?|int|kv)\d{1,3})+(?:fn|uz|nv)*|(?:en|ib)[ops]\d\w+"
# A badge, a ticket, a UUID
_COUNTED_OUT = r"(?<![\w-])(?!ERR|SM|[RG]TX|ISO|CVE)[A-Z]{1,5}(?:\d{5}|-\d{4})|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){2}"
_UNMISTAKABLE_LENGTH = 20


@functools.lru_cache(256)
def is_placeholder(value: str) -> bool:
    """Return whether a value is empty or only stands for a real one.

    >>> [is_placeholder(value) for value in ("None", "***", "${HF_TOKEN}", "<your key>", "wombat-42")]
    [True, True, True, True, False]
    """
    return not value.strip() or bool(compiled(_PLACEHOLDER).fullmatch(value))


def could_be_secret(value: str, certainty: Certainty) -> bool:
    """Return whether a value looks enough like a secret, given how sure its name makes us."""
    if is_placeholder(value):
        return False
    if certainty == Certainty.SURE:
        return looks_random(value) or not compiled(_PATH).fullmatch(value)
    return looks_random(value) or (certainty == Certainty.LIKELY and _looks_like_a_password(value))


def _looks_like_a_password(value: str) -> bool:
    """Return whether a value is no word, figure or name of a thing: `hunter2`, `correct-horse-battery`."""
    if len(value) < 6 or not value.isascii() or " " in value or not any(map(str.isalpha, value)):
        return False
    if any(compiled(other).fullmatch(value) for other in (_QUANTITY, _PATH, _NAME_OF_A_THING)):
        return False
    return bool(re.search(r"\d|[!@#$%^&*+~?].|-\w+-", value))


def looks_random(value: str) -> bool:
    """Return whether a value switches between letters, digits and cases more often than a name does."""
    if len(value) < 12 or " " in value or compiled(r"://|\.[a-z]{2,4}/").search(value) or value.startswith("_Z"):
        return False
    letters = _length_of(r"[A-Za-z\d]+", value)
    in_words = _length_of("[a-z]{4,}", value)
    is_mostly_one_piece = letters >= 0.8 * len(value)
    return is_mostly_one_piece and _switches(value) >= max(4, letters / 6) and in_words <= 0.55 * letters


def is_unmistakably_random(value: str) -> bool:
    """Return whether a value looks so random that it counts as a secret even with no name before it.

    Hashes and ids do not, since they are in one case. Nor do the names of kernels, which have words and figures.
    """
    if len(value) < _UNMISTAKABLE_LENGTH:
        return False
    runs = compiled(r"[a-z]+|[A-Z]+|\d+").findall(value)
    if not all(any(map(test, runs)) for test in (str.islower, str.isupper, str.isdecimal)):
        return False
    letters = sum(map(len, runs))
    in_words = _length_of("[A-Z]?(?=[a-z]{0,9}[aeiou])[a-z]{2,}", value)
    return letters >= _UNMISTAKABLE_LENGTH and len(runs) >= 0.48 * letters and in_words <= 0.4 * letters


@functools.lru_cache(4096)
def is_an_id(value: str) -> bool:
    """Return whether a value has a part that a machine drew or counted out, unlike a shape or a kernel's name.

    >>> [is_an_id(value) for value in ("req-8ff82da7cf43", "E4821377", "128x128x64", "fp8_e4m3fn", "2147483648")]
    [True, True, False, False, False]
    """
    if compiled(_COUNTED_OUT).search(value):
        return True
    for piece in compiled(r"(?<![A-Za-z0-9])(?!0x|\d+(?:x\d+)+\b)[A-Za-z0-9]{8,}").findall(value):
        in_words = sum(len(word) for word in words_in(piece) if len(word) >= SHORTEST_WORD and is_known(word))
        is_drawn = _switches(piece) >= (3 if len(piece) > 9 else 4) and in_words < 0.3 * len(piece)
        if is_drawn and not compiled(_A_FORMAT).fullmatch(piece):
            return True
    return False


def _switches(value: str) -> int:
    """Count the steps between a letter and a digit, and from a small letter to a capital."""
    return len(compiled(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z])").findall(value))


def _length_of(pattern: str, value: str) -> int:
    return len("".join(compiled(pattern).findall(value)))
