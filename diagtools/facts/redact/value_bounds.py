"""Where a value starts and ends, in any quoting. It is taken whole or not at all."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from diagtools.facts.redact.hints import compiled

LONGEST = 8000
_OPENING_QUOTE = r"""(?:[bru$@]|br|rb)?(?P<quote>"{3}|'{3}|["'`“‘])"""  # noqa: RUF001
_CLOSING = {"“": "”", "‘": "’"}  # noqa: RUF001
# What ends a value that has no quotes. Punctuation in its middle is part of it.
_BARE_END = r"""(?x)
    [\s\0\u3000-\u303f\uff00-\uffef] | $                # a space, or CJK punctuation
  | </ | &&
  | &(?:quot|apos|lt|gt|\#\w{2,3});                     # an HTML entity
  | \\+(?:[nrt"'\s]|u00|x1b|$)                          # an escape
  | ["'`] (?= [\s,;:.|/)\]}>"'`*] | $ )                 # the end of the string that it stands in
  | \^@ (?= \w{1,80}= | \s | $ )                        # a NUL, as `cat -v` shows it
  | [,;] (?= [\s"'] | $ | [A-Za-z][\w. ]{1,40}=[^=\s] )  # the next setting
"""
_NEXT_PARAMETER = r"&[\w-]{1,40}="
_NEXT_LINE = r"\n(?P<indent>[ \t]*)(?P<dash>- +)?(?P<content>[^\n\r\0]+)\r?"
_BRACKETS = {")": "(", "]": "[", "}": "{"}
_STRING = r"""(?P<quote>["'])(?P<inside>(?:\\.|(?!(?P=quote))[^\\\0]){0,2000})(?P=quote)"""


class Value(NamedTuple):
    """The start and end of a value in a text, without its quotes."""

    start: int
    end: int
    is_quoted: bool = False


def value_at(text: str, at: int, *, in_query: bool = False, longest: int = LONGEST) -> Value:
    """Return the bounds of the value that starts at `at`, quoted or not.

    `in_query` is for a parameter of a URL or a form, which ends where the next parameter starts.

    >>> value_at("KEY=ab,cd;PORT=1", 4)
    Value(start=4, end=9, is_quoted=False)
    """
    if opening := compiled(_OPENING_QUOTE).match(text, at):
        if (end := _closing_quote(text, opening)) is not None:
            return Value(opening.end(), end, is_quoted=True)
        at = opening.end()  # the paste was cut
    found = compiled(_BARE_END).search(text, at, at + longest)
    end = found.start() if found else at
    if in_query and (following := compiled(_NEXT_PARAMETER).search(text, at, end)):
        end = following.start()
    while end > at and _closes_something_else(text[at:end]):
        end -= 1
    return Value(at, end)


def _closing_quote(text: str, opening: re.Match[str]) -> int | None:
    quote = re.escape(_CLOSING.get(opening["quote"], opening["quote"]))
    line_break = "" if len(opening["quote"]) == 3 else "\n"
    # A quote inside is escaped, doubled as in YAML and SQL, or spelled as a shell must.
    inside = rf"""(?:\\[\s\S]|'\\''|'"'"'|''(?=\w)|(?!{quote})[^\\\0{line_break}]){{0,{LONGEST}}}"""
    closed = compiled(f"{inside}(?={quote})").match(text, opening.end())
    return closed.end() if closed else None


def _closes_something_else(value: str) -> bool:
    last = value[-1]
    return last in _BRACKETS and value.count(last) > value.count(_BRACKETS[last], 0, 400)


def strings_in_brackets(text: str, at: int) -> list[Value] | None:
    """Return the strings in the list or call whose bracket is at `at`, or None if it is never closed."""
    depth, found = 0, []
    for token in compiled(rf"{_STRING}|[()\[\]\0]").finditer(text, at, at + 2000):
        if token["quote"]:
            found.append(Value(*token.span("inside"), is_quoted=True))
        elif token[0] == "\0":
            break
        else:
            depth += 1 if token[0] in "([" else -1
            if depth == 0:
                return found
    return None


def lines_below(text: str, at: int) -> Iterator[tuple[int, int]]:
    """Yield the lines that are indented under the one at `at`, or are items of a list there, without their indent."""
    above = line_before(text, at)
    indent = len(above) - len(above.lstrip(" \t-"))
    position = text.find("\n", at, at + 400)
    while position >= 0 and (line := compiled(_NEXT_LINE).match(text, position)):
        is_item = line["dash"] and len(line["indent"]) == indent
        if position > at + LONGEST or not (len(line["indent"]) > indent or is_item):
            return
        yield line.span("content")
        position = line.end()


def start_of_next_line(text: str, line_break: int) -> int:
    """Return where the next line's content starts, after an indent, a list's dash or a repeated logger's prefix."""
    above = line_before(text, line_break)
    position = line_break + 1
    for word in above.split()[:-1]:
        below = compiled(r"[ \t]*(\S{1,200})[ \t]+").match(text, position)
        if below is None or re.sub(r"\d+", "0", below[1]) != re.sub(r"\d+", "0", word):
            break
        position = below.end()
    indent = compiled(r"[ \t]*(?:- +)?").match(text, position)
    return indent.end() if indent else position


def text_before(text: str, at: int, most: int) -> str:
    """Return up to `most` characters that stand before `at`."""
    return text[at - most : at] if at > most else text[:at]


def line_before(text: str, at: int, most: int = 400) -> str:
    """Return the part of the line that stands before `at`, up to `most` characters of it."""
    return text_before(text, at, most).rpartition("\n")[2]
