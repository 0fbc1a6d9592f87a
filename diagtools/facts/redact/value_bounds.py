"""Where a value starts and ends, in any quoting. It is taken whole or not at all."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from diagtools.facts.redact.unescaped import compiled

LONGEST = 8000
_OPENING_QUOTE = r"""(?:[bru$@]|br|rb)?(?P<quote>"{3}|'{3}|["'`“‘])"""  # noqa: RUF001
_CLOSING = {"“": "”", "‘": "’"}  # noqa: RUF001
# What ends a value that has no quotes. Punctuation in its middle is part of it.
_BARE_END = r"""(?x)
    [\s\0\u3000-\u303f\uff00-\uffef] | $ | </ | && | &(?:quot|apos|lt|gt|\#\w{2,3}); | \\+(?:[nrt"'\s]|u00|x1b|$)
  | ["'`] (?= [\s,;:.|/)\]}>"'`*] | $ )                 # the end of the string that it stands in
  | \^@ (?= \w{1,80}= | \s | $ )                        # a NUL, as `cat -v` shows it
  | [,;] (?= [\s"'] | $ | [A-Za-z][\w. ]{1,40}=[^=\s] )  # the next setting
"""
_NEXT_PARAMETER = r"&[\w-]{1,40}="
_BRACKETS = {")": "(", "]": "[", "}": "{"}
_STRING = r"""(["'])((?:\\.|(?!\1)[^\\\0]){0,2000})\1"""


class Value(NamedTuple):
    start: int
    end: int
    is_quoted: bool = False


def value_at(text: str, at: int, *, in_query: bool = False, longest: int = LONGEST) -> Value:
    """`in_query` is for a URL's or a form's parameter, which the next one ends."""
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
    """Of a list or a call whose bracket is at `at`. None if the bracket is never closed."""
    depth, found = 0, []
    for token in compiled(rf"{_STRING}|[()\[\]\0]").finditer(text, at, at + 2000):
        if token[1]:
            found.append(Value(*token.span(2), is_quoted=True))
        elif token[0] == "\0":
            break
        else:
            depth += 1 if token[0] in "([" else -1
            if depth == 0:
                return found
    return None


def lines_below(text: str, at: int) -> Iterator[tuple[int, int]]:
    """The lines that are indented under the one at `at`, or are items of a list there; each without its indent."""
    above = text[text.rfind("\n", max(0, at - 400), at) + 1 or max(0, at - 400) : at]
    indent = len(above) - len(above.lstrip(" \t-"))
    position = text.find("\n", at, at + 400)
    while position >= 0 and (line := compiled(r"\n([ \t]*)(- +)?([^\n\r\0]+)\r?").match(text, position)):
        is_item = line[2] and len(line[1]) == indent
        if position > at + LONGEST or not (len(line[1]) > indent or is_item):
            return
        yield line.span(3)
        position = line.end()


def start_of_next_line(text: str, line_break: int) -> int:
    """Past what the line repeats of the one above: an indent, a list's dash, a logger's prefix."""
    above = text[text.rfind("\n", max(0, line_break - 400), line_break) + 1 or max(0, line_break - 400) : line_break]
    position = line_break + 1
    for word in above.split()[:-1]:
        below = compiled(r"[ \t]*(\S{1,200})[ \t]+").match(text, position)
        if below is None or re.sub(r"\d+", "0", below[1]) != re.sub(r"\d+", "0", word):
            break
        position = below.end()
    indent = compiled(r"[ \t]*(?:- +)?").match(text, position)
    return indent.end() if indent else position
