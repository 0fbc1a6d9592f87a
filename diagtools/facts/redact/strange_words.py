"""Names in a text that the engines never use: people, customers, projects, machines, and keys of any form."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator

from diagtools.engines.registry import SERVERS
from diagtools.facts.redact.finder import ALIAS, ANY_ALIAS, Span, span_of
from diagtools.facts.redact.hints import compiled
from diagtools.facts.redact.model_names import HUB_ID, names_a_model
from diagtools.facts.redact.private_paths import LIBRARY_FILE
from diagtools.facts.redact.prompts import is_a_phrase, is_someones_words
from diagtools.facts.redact.value_bounds import text_before
from diagtools.facts.redact.value_looks import is_an_id
from diagtools.facts.redact.vocabulary import is_known, is_misspelt, words_in

# A password's punctuation does not end it, and neither does the apostrophe of O'Brien.
_TOKEN = rf"{ANY_ALIAS}|\\[nrt]|[\w/~-](?:(?:[\w./~+@!#$%^&*-]|(?<=\b[OD])')*[\w/])?"
_STRING = r"""(?<![\w\\])[bfr]?(?P<quote>["'])(?P<inside>(?:\\.|\b'(?=\w)|(?!(?P=quote))[^\\\n])*)(?P=quote)"""
_NEVER_PRIVATE = rf"""(?x)
    --[\w.-]+ | _Z\w+ | 0x[0-9a-fA-F]+ | {LIBRARY_FILE}                 # a flag, a symbol, an address, a library
  | v?\d+\.\d+ (?:[.+-]?(?:\d+|[a-z]{{1,5}}\d+|g?[0-9a-f]{{7,40}}))*    # a version
  | \w+ (?:For[A-Z]\w+|Error|Exception|Warning|Model|Config)            # a class
  | (?:en|ib|roce)[ops]?\d\w* | eth\d+                                 # a network card
  | [xX]+ | (?:GLIBC|CXXABI)\w*_[\d.]+ | {"|".join(server.image for server in SERVERS.values())}
"""
# What follows is a name in somebody's code, which a maintainer needs: no attribute 'x', model type `x`.
_SAYS_CODE = r"""(?ix)
    \b (?: attribute | named | import[ ]name | module | package | arguments? | symbol | function | operator | op
         | kernel | class | type | architectures? | choice | backend | method | parser | quantization | dtype | field
         | weights? | parameters? | tensor | layer | variable )
    :? [ ] [(\[]? ["'`]? $
"""
_LIST_OF_CHOICES = (
    r"(?i)\b(?:choose from|one of|(?:supported|available) (?:architectures|backends|types|methods))\b[^)\]\n]*"
)
_SAYS_A_NAME = r"""(?ix)
    (?: [=@#"'`]
      | \b (?: user | username | login | owner | account | tenant | customer | client | team | group | org | project
             | namespace | host | node | machine | server | cluster | pod | bucket | queue | partition | profile | role
             | database | adapter | alias | id | key | token | password | secret | name | called
             | contact | ask ) [ ]
    ) $
"""
_SAYS_AN_ERROR = r"(?i)(?:error|exception|message|msg|detail|reason|\.text)\W{1,4}$"
_ENGLISH = r"[a-z]{3,}(?:[ai]ble|[ts]ions?|ment|ness|ous|ive|ing|ated|i[sz]ed|fied|ally|ful|less|ity|ence|ance)"
_SPEAKS_OF_SIZES = (
    r"(?i)byte|size|index|shape|alloc|numel|memory|token|element|length|range|offset|seq|(?<!run)time|stride|dim\b|bound"
    r"|expected|assert|overflow|check|tensor|\bvalue\b|[<>=]=| [<>] "
)
_SPEAKS_OF_MODELS = r"(?i)model|\brepo|tokenizer|hugging|config\.json"
_FOUR_WORDS = r"(?<![\w.-])(?:[A-Za-z']{1,20},? ){3}[A-Za-z]{2}"
_OF_AN_ERROR = r"""(?ix)
    error | fail | invalid | illegal | unsupported | unknown | unable | cannot | must | expected | missing | denied
  | \bno[ ](?:such|space) | not[ ](?:found|supported|permitted|implemented|available|initialized|be|yet) | refused
  | out[ ]of | required | exception | does[ ]not | should | :: | [=(] | \w_\w | [ ]--?\w
  | memory | device | cuda | tensor | kernel | driver | stream | assert | argument | timed?[ ]?out
"""
_PRIVATE_BY_SHAPE = r"""(?x)
    [A-Z][a-z]{3,} (?:19|20)\d\d | [A-Za-z]{3,} \d* [@\#$%!&*] \w*\d\w*      # passwords: Summer2024, Admin@123
  | [a-z][a-z\d-]{2,60} (?<!\d) 0\d{1,3}                                    # machines: hgx-r12-u07, node042
  | (?:[a-z\d]+-)* (?:node|host|srv|rack|dgx|hgx|gpu) (?:-[a-z\d]+)* -?\d{2,4}
"""
# These are known words too: Mark Green
_FIRST_NAMES = "Adam|Amber|Bill|Bo|Dawn|Drew|Frank|Grace|Hope|Jack|Li|Mark|Pat|Robin|Rose|Ruby|Sue|Victor|Will|Wu|Xu|Yu"
_STREET = r"\b\d{1,5}[A-Z]? (?:[A-Z][a-z]{1,20} ){1,3}(?:Street|St|Road|Rd|Avenue|Ave|Lane|Drive|Boulevard|Blvd|Way)\b"
_LONGEST_ABBREVIATION = 4
_CAPITALISED = r"(?:[OD]'|Ma?c)?[^\W\d_a-z][^\W\d_A-Z]+(?:-[^\W\d_a-z][^\W\d_A-Z]+)?"


def all_strange_words(text: str, public: Collection[str] = ()) -> list[Span]:
    """Return each word that the engines do not know, and each phrase in quotes. This is for text that nobody parses.

    >>> [span.value for span in all_strange_words("mc alias set store marguerite 'open the door' --insecure")]
    ['marguerite', 'open the door']
    """
    phrases = [
        span_of(string, "text", "inside")
        for string in compiled(_STRING).finditer(text)
        if is_a_phrase(string["inside"]) and not compiled(r"\$\(| --\w|^[{\[-]").search(string["inside"])
    ]
    return sorted([*phrases, *(_span(text, token) for token in _strange_tokens(text, public))])


def names_in_a_message(text: str, public: Collection[str] = (), *, quotes_code: bool = False) -> list[Span]:
    """Return the strange words in an error or a log line, and what somebody is quoted as saying.

    The message's own words stay, even the misspelt ones. `public` has more words to keep, in lower case.
    `quotes_code` says that a single word in quotes is a name in code.

    >>> [span.value for span in names_in_a_message("not enought quota for marguerite in acme-prod-7")]
    ['marguerite', 'acme-prod-7']
    """
    found = [*_quoted_words(text, 0, len(text)), *_long_numbers(text)]
    without_choices = compiled(_LIST_OF_CHOICES).sub(lambda choices: " " * len(choices[0]), text)
    for token in _strange_tokens(without_choices, public):
        if not _belongs_to_the_message(text, token, quotes_code):
            found.append(_span(text, token))
    for pattern in (_STREET, rf"\b(?:{_FIRST_NAMES}) [A-Z][a-z]+\b"):
        found += [span_of(name, "name", 0) for name in compiled(pattern).finditer(text)]
    return sorted(found)


def _quoted_words(text: str, start: int, end: int) -> Iterator[Span]:
    for string in compiled(_STRING).finditer(text, start, end):
        inside = string["inside"]
        # One error often quotes another, which may quote the user in its turn.
        before = text_before(text, string.start(), 20)
        if compiled(_SAYS_AN_ERROR).search(before) or compiled(r"Error\b|^[{<]").search(inside):
            yield from _quoted_words(text, *string.span("inside"))
        elif is_someones_words(inside) or (_is_everyday_speech(inside) and not before.endswith("&& ")):  # C's assert
            yield Span(*string.span("inside"), "text", inside)


def _is_everyday_speech(text: str) -> bool:
    return bool(compiled(_FOUR_WORDS).search(text[:2000])) and not compiled(_OF_AN_ERROR).search(text)


@functools.lru_cache(16384)
def _is_harmless(word: str) -> bool:
    if ALIAS.match(word) or word.startswith("\\"):
        return True
    return is_known(word) and not is_an_id(word) and not compiled(_PRIVATE_BY_SHAPE).fullmatch(word)


def _strange_tokens(text: str, public: Collection[str]) -> Iterator[re.Match[str]]:
    for token in compiled(_TOKEN).finditer(text):
        word = token[0]
        if _is_harmless(word) or word.lower() in public:
            continue
        is_a_variable = word.isupper() and (
            text.endswith(("$", "${"), 0, token.start()) or text.startswith("=", token.end())
        )
        if is_a_variable or text.startswith("n't", token.end() - 1) or compiled(_NEVER_PRIVATE).fullmatch(word):
            continue
        # Paths and URLs were judged part by part, but for those that look like a model on the hub.
        if "/" in word:
            around = text[max(0, token.start() - 60) : token.end() + 100]
            is_a_model = names_a_model(word) or compiled(_SPEAKS_OF_MODELS).search(around)
            if is_a_model or text.endswith(">", 0, token.start()) or not compiled(HUB_ID).fullmatch(word):
                continue
        if not (text[token.start() - 1 : token.start()] == "\\" and "-packages\\" in text[: token.start()][-300:]):
            yield token


def _belongs_to_the_message(text: str, token: re.Match[str], quotes_code: bool) -> bool:
    word = token[0]
    before = text_before(text, token.start(), 200)
    after = text[token.end() : token.end() + 3]
    if word.startswith("-") or before.endswith("::") or after.startswith(("::", "(")):
        return True  # a compiler's flag, or C++
    if is_an_id(word) or compiled(_PRIVATE_BY_SHAPE).fullmatch(word):
        return False
    is_one_name = compiled(r"[A-Za-z0-9_.]+").fullmatch(word)
    if compiled(_SAYS_CODE).search(before) or (quotes_code and is_one_name and before.endswith(("'", '"'))):
        return True
    if word.isalpha() and not word.isascii() and not word.istitle():
        return bool(compiled(r"Errno|WinError|DLL load|error").search(before))  # the system speaks its language
    if compiled(_ENGLISH).fullmatch(word.lower() if compiled(r"(?:^|[.!\n])\s*$").search(before) else word):
        return True
    if compiled(_SAYS_A_NAME).search(before[-20:]) and not compiled(r"(?i)\bvalue:? .$").search(before):
        return False
    return is_misspelt(word.lower()) or bool(is_one_name and _looks_like_code(word))


def _looks_like_code(word: str) -> bool:
    """An abbreviation, a model's name, or a name in code with one new word among known ones."""
    parts = words_in(word)
    if len(parts) == 1:
        return (word.isupper() and len(word) <= _LONGEST_ABBREVIATION) or names_a_model(word)
    strange = sum(not is_known(part) for part in parts)
    return strange == 1 and len(parts) > 2 and not compiled(r"\.[a-z]{2,4}$").search(word)


def _long_numbers(text: str) -> Iterator[Span]:
    """A size is round, or its line speaks of sizes. Any other number of this length counts people or accounts."""
    for number in compiled(r"(?<![\w.=-])\d{9,18}(?![\w]|\.\d)").finditer(text):
        around = text[max(0, number.start() - 60) : number.end() + 40]
        if int(number[0]) % 256 not in (0, 255) and not compiled(_SPEAKS_OF_SIZES).search(around):
            yield span_of(number, "id", 0)


def _span(text: str, token: re.Match[str]) -> Span:
    """A person's other names go with the strange one: Mark Raghunathan."""
    start, end = token.span()
    if is_an_id(token[0]):
        return Span(start, end, "id", token[0])
    if compiled(_CAPITALISED).fullmatch(token[0]):
        other = rf"(?!(?:User|Customer|Patient|Contact|The|Error)\b){_CAPITALISED}"
        if first := compiled(rf"\b(?:{other} (?:[A-Z]\. )?){{1,2}}$").search(text, max(0, start - 60), start):
            start = first.start()
        if last := compiled(rf"(?: {other}\b){{1,3}}").match(text, end):
            end = last.end()
    return Span(start, end, "name", text[start:end])
