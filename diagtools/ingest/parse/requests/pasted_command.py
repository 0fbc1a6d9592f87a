"""The words of a client's command, which may hold pages of JSON that no shell would take as they are pasted."""

from __future__ import annotations

import re
from collections.abc import Mapping

from diagtools.ingest.parse.requests.python_values import GAP
from diagtools.util.lazy_pattern import lazy_pattern

_PIECE = lazy_pattern(
    r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|\\[^\n ]|\$\([^()]*\)|<[\w -]{1,30}>|[^\s'"\\`|;&<>()]{1,200}"""
)
_WORD = lazy_pattern(f"(?s)(?:{_PIECE.pattern.removeprefix('(?s)')}|(?<=[\\w=])&(?=\\w+=))+")
# A line goes on after a backslash, or if the next one starts with a flag or an address. A terminal puts `>` before it.
_SPACE = lazy_pattern(
    r"""[ \t\xa0]*(?:[\\^][ \t]*\n\s*(?:> )?|\\(?= )|\n\s*(?=--?[A-Za-z]|["']?https?://))?[ \t\xa0]*"""
)
_VARIABLE = lazy_pattern(r"\$(?:\{(?P<braced>\w+)(?::?-(?P<usual>[^}]*))?\}|(?P<bare>[A-Za-z_]\w*)|\([^()]*\))")
_SET = lazy_pattern(r"""(?m)^[ \t]*(?:export )?(\w{1,60})=(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"'(]+))[ \t]*(?:#.*)?$""")
_LONGEST_VALUE = 2000


def variables_in(text: str) -> dict[str, str]:
    """Return the shell variables that a text sets to a short value."""
    variables: dict[str, str] = {}
    for name, *values in _SET.findall(text):
        value = _expanded("".join(values)[:_LONGEST_VALUE], variables)
        variables[name] = value if len(value) < _LONGEST_VALUE else GAP
    return variables


def next_word(text: str, position: int, variables: Mapping[str, str]) -> tuple[str, int, int] | None:
    """Return the command's next word, and where it starts and ends. None at the command's end."""
    space = _SPACE.match(text, position)
    word = _WORD.match(text, space.end() if space else position)
    if word is None or word[0].startswith("#"):
        return None
    pieces = re.findall(
        r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|(?:\\.|[^'"\\])+""",
        word[0].removeprefix("$") if word[0].startswith("$'") else word[0],
    )
    return "".join(_unquoted(piece, variables) for piece in pieces), word.start(), word.end()


def _unquoted(piece: str, variables: Mapping[str, str]) -> str:
    if piece.startswith("'"):
        return piece[1:-1]
    is_quoted = piece.startswith('"')
    escape = r'\\([$`"\\\n])' if is_quoted else r"(?s)\\(.)"
    parts = re.split(escape, piece[1:-1] if is_quoted else piece)  # every second one was escaped
    return "".join(part.strip("\n") if place % 2 else _expanded(part, variables) for place, part in enumerate(parts))


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda one: variables.get(one["braced"] or one["bare"], one["usual"] or GAP), text)
