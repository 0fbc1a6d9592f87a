"""The requests of curl commands."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from diagtools.ingest.parse.requests.pasted_command import next_word
from diagtools.ingest.parse.requests.python_values import GAP
from diagtools.ingest.parse.requests.request_bodies import object_at, path_in
from diagtools.util.lazy_pattern import lazy_pattern

_CURL = lazy_pattern(r"(?<![A-Za-z0-9_/.-])curl(?:\.exe)?(?=[ \t\xa0]+[^\s])")
_HEALTH_CHECK = lazy_pattern(r"(?i)test:|healthcheck|until |while ")  # it only waits for the server
_DATA = lazy_pattern(r"(?:-[a-zA-Z]*d|--data(?:-raw|-binary|-ascii)?|--json)(?=$|[={\[])=?")
_METHOD = lazy_pattern(r"-[a-zA-Z]*X|--request")
_TAKES_A_VALUE = lazy_pattern(r"-[a-zA-Z]*[HoumwxAeb]|--(?:header|output|user\S*|\S+-time\S*|write-out|\w*proxy|retry)")
_MOST_COMMANDS, _MOST_BROKEN, _MOST_WORDS = 200, 20, 80


@dataclass
class Curl:
    """One command."""

    start: int
    end: int
    method: str | None = None
    url: str | None = None
    typed: str | None = None  # its data, as a shell would pass it on
    body: Any = None  # the same as a value; GAP if it is not known, as for a file
    is_a_form: bool = False


def curl_commands(text: str, variables: Mapping[str, str]) -> Iterator[Curl]:
    """Yield each command that names an address or has data."""
    position = broken = 0
    for _ in range(_MOST_COMMANDS):
        found = _CURL.search(text, position)
        if found is None or broken > _MOST_BROKEN:
            return
        curl = _read(text, Curl(found.start(), found.end()), variables)
        position = curl.end
        before = text[max(0, found.start() - 80) : found.start()].rpartition("\n")[2]
        broken += curl.body == GAP
        if curl.body is not None or (curl.url and not _HEALTH_CHECK.search(before)):
            yield curl


def _read(text: str, curl: Curl, variables: Mapping[str, str]) -> Curl:
    flag = ""
    for _ in range(_MOST_WORDS):
        found = next_word(text, curl.end, variables)
        if found is None:
            break
        word, start, curl.end = found
        if _DATA.fullmatch(flag):
            _take_data(curl, word, text, start)
        elif (data := _DATA.match(word)) and data.end() < len(word):
            _take_data(curl, word[data.end() :], text, start + data.end())
        elif _METHOD.fullmatch(flag) or re.fullmatch(r"-X[A-Z]+", word):
            curl.method = word.removeprefix("-X").upper()
        elif word in ("-F", "--form"):
            curl.is_a_form = True
        elif not curl.url and _is_an_address(word, flag):
            curl.url = word
        flag = word
    if _DATA.fullmatch(flag):  # its quote is never closed, or its JSON starts on the next line
        _take_data(curl, "", text, curl.end)
    return curl


def _is_an_address(word: str, word_before: str) -> bool:
    if word.startswith("-") or _TAKES_A_VALUE.fullmatch(word_before):
        return False
    return bool(path_in(word)) or GAP in word


def _take_data(curl: Curl, word: str, text: str, start: int) -> None:
    curl.typed, curl.body = word, GAP
    try:
        curl.body = json.loads(word, strict=False)
    except (ValueError, RecursionError):
        # An apostrophe ends the shell's quote too soon, and people leave parts out. What they meant is still there.
        opening = re.compile(r"""[\s\\'"$\u2018\u201c]{0,20}(?:@- *<<-? *\S+[^{]{0,200})?(?=\{)""").match(text, start)
        pasted = object_at(text, opening.end()) if opening else None
        passed_on = object_at(word.replace(GAP, "cut"), word.find("{")) if "{" in word else None
        if pasted and isinstance(pasted[0], dict):
            curl.body = pasted[0]
            curl.end = pasted[1] + text.startswith(("'", '"'), pasted[1])
        elif passed_on and isinstance(passed_on[0], dict):
            curl.body = passed_on[0]
