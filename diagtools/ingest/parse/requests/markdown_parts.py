"""A report cut at its code fences, and the bracketed expressions in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from diagtools.util.lazy_pattern import lazy_pattern

_FENCE = lazy_pattern(r"(?m)^[ \t>]{0,12}(?P<fence>`{3,}|~{3,})(?P<rest>[^`\n]*)$")
_TOKEN = lazy_pattern(
    r'''(?P<string> """(?:\\.|[^\\])*?""" | \'\'\'(?:\\.|[^\\])*?\'\'\' | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\\n])*' )
        | (?P<comment> (?:\#|(?<![:\w)])(?<![\w)][ ])//) [^\n]* )
        | (?P<cut> (?:\.{3,}|…+) (?:[^\n,\]})]* (?=[\n,\]})]))? [ ]*,? )
        | [()\[\]{}\uff0c\uff1a\xa0]''',
    re.VERBOSE | re.DOTALL,
)
_LOST_COMMA = lazy_pattern(r"""(?<=[\w)\]}"])(?=[ ]{0,40}\n[ \t]{0,80}(?:\w{1,40}=[^=]|"\w{1,40}":))""")
_LONGEST_EXPRESSION = 1 << 16  # as the body of an issue; valid JSON and whole programs may be longer
_TYPESET = {"\uff0c": ",", "\uff1a": ":", "\xa0": " "}


class Part(NamedTuple):
    """A fenced block, or the text between two."""

    start: int
    text: str
    is_fenced: bool


def parts_of(text: str) -> Iterator[Part]:
    """Yield the parts in their order. A block that is never closed runs to the end."""
    start, opened = 0, ""
    for line in _FENCE.finditer(text):
        if opened and not (line["fence"].startswith(opened) and not line["rest"].strip()):
            continue
        yield Part(start, text[start : line.start()], bool(opened))
        # Some begin their code on the fence's own line.
        is_code = not opened and not re.fullmatch(r"\s*[\w+#.-]*\s*", line["rest"])
        start = line.start("rest") if is_code else line.end() + 1
        opened = "" if opened else line["fence"]
    yield Part(start, text[start:], bool(opened))


def bracketed(text: str, start: int) -> tuple[str, int] | None:
    """Return what reaches from `start` to the end of its first bracket, as Python, and where it ends.

    Comments go, and the name `cut` stands for what the writer left out.

    >>> bracketed('{"a": [1, ...], ... // more\\n} and so on', 0)
    ('{"a": [1, cut,], **cut,\\n}', 29)
    """
    pieces: list[str] = []
    opened: list[str] = []
    position, last = start, ""
    for token in _TOKEN.finditer(text, start, start + _LONGEST_EXPRESSION):
        between = text[position : token.start()]
        piece = token[0]
        position = token.end()
        last = between.rstrip()[-1:] or last
        if token["comment"]:
            piece = ""
        elif token["cut"]:
            is_a_member = opened[-1:] in (["{"], ["("]) and last not in ":="
            comma = "" if last in ",:=([{" else ","
            piece = f"{comma}**cut," if is_a_member else f"{comma}cut,"
        elif token["string"] and piece.startswith('"') and not piece.startswith('"""'):
            piece = re.sub(r"(?<!\\)\n", r"\\n", piece)  # JSON that was wrapped, or typed so
        elif piece in "([{":
            opened.append(piece)
        elif piece in ")]}":
            opened = opened[:-1]
            if not opened:
                return _LOST_COMMA.sub(",", "".join([*pieces, between, piece])), position
        pieces += [between, _TYPESET.get(piece, piece)]
        last = pieces[-1].strip()[-1:] or last
    return None
