r"""Join pasted lines into the shell statements that their writer meant.

A paste has prompts, lost backslashes, remarks between the flags and placeholders, which a shell would misread.

>>> lines = [Line("report", 1, "vllm serve <model>  # ours"), Line("report", 2, "  -tp 2"), Line("report", 3, "ls")]
>>> statement, end = take_statement(lines, 0)
>>> statement.text, end
("vllm serve '<model>' \\\n-tp 2", 2)
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from diagtools.engines import flags
from diagtools.engines.registry import SERVERS
from diagtools.facts.fact import Place
from diagtools.ingest.parse.launch.command_words import ANY_COMMAND, CONTAINER_COMMAND, ENGINE_COMMAND, PLACEHOLDER
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.lazy_pattern import lazy_pattern

MOST_LINES = 300
_PROMPT = lazy_pattern(
    r"""(?: \([\w./ -]{1,80}\)[ ]* ){0,3}                        # (env)
        (?: \[?[\w.-]{1,60}@[^$#%=\n]{1,200} [$#%]               # ann@box:~$
          | \[[^\]=\n]{1,200}\][$#]                              # [ann work]$
          | [\w.:~/-]{1,200}[$#>] (?=[ ])                        # bash-5.1#  ~/work$  Singularity>
          | PS[ ][^>\n]{1,200}> | In[ ]\[\d+\]:[ ]!?
          | \u279c [ ]+ [^\s=]+ (?:[ ]git:\(\S+\))? (?:[ ]\u2717)?  # oh-my-zsh
          | [^\s=]{0,200}? [\u276f\u03bb\u00bb\u25b6\u2192]+ | [\u2500-\u257f]+[$#>]?
          | [$%+]{1,3}(?=[ ]) | \$(?=python|vllm[ ]|sglang[ ]|docker[ ]) | !(?![ ]) | >>> | \.\.\.(?=[ ])
        ) [ ]*""",
    re.VERBOSE,
)
_SPECIAL = lazy_pattern(
    r"""\\.|(?P<apostrophe>(?<=[A-Za-z])'(?=(?:s|t|m|re|ve|ll|d)\s))|['"()]|(?<![^\s\\])\#|[\uff0c\u3002\uff1b](?!\d)|`\#[^`]*`"""
)
_CONTINUED = lazy_pattern(r"(?:\\+|\s[`^])\s*$")  # also as PowerShell and cmd continue a line
_FLAG_FIRST = lazy_pattern(r"""["']?(?:--?|[\u2013\u2014]-?)[A-Za-z][\w.+-]*(?:[=\s"'\\]|$)""")
_FLAG_LAST = lazy_pattern(r"(?:(?<!\S)--?[A-Za-z][\w.-]*|\sserve|\s-m)$")
_SENTENCE_ON_A_FLAG = lazy_pattern(r"\S+(?: \S+)? [A-Za-z]+,? [A-Za-z]+\b(?![=/])")  # --enforce-eager does not help
_PROGRAM = lazy_pattern(
    r"\w+\+?=|[`*>|]|(?:\S*/)?(?:python|curl|docker|vllm|sglang|bash|sh|uv|ray|\w*eval|\w*bench|\S+\.sh\b)"
)
_PROSE = lazy_pattern(r"(?<!\S)[A-Za-z]+ [A-Za-z]+ ")
_OF_CLIENTS_TOO = {"--model", "--host", "--port", "--tokenizer", "--seed", "--api-key"}
_LONE_VALUE = lazy_pattern(r"""[\w/$~.<][^\s]*(?<![:.])|'.*'|".*"|\.\.\.|…""")
_REDIRECTED = lazy_pattern(r"(?:> ?)?[^\s-]\S*(?: +2>&1)?(?: *&)?")
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*" """.strip()
_OPENS_A_BLOCK = lazy_pattern(r"(?:^|[;&|]|\b(?:then|do|else)\s)\s*(?:if|for|while|until|case)\s|(?:^|\s|\))\{(?:\s|$)")
_CLOSES_A_BLOCK = lazy_pattern(r"(?:^|[;&])\s*(?:fi|done|esac|\})(?![^\s;&|)])")
_MAY_CLOSE = lazy_pattern(r"\b(?:fi|done|esac)\b|\}")
_JSON = r"\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]*\})*\})*\}"
_DAMAGE = lazy_pattern(
    rf"""  (?P<space> (?<![^\s])\\+n?(?=[ \t]) | \\(?=[ \t]*--[a-z]) )         # lines that were joined
         | (?P<here> <<-?[ ]*["']?\w+["']?(?![\w>]) )                         # its body is read as further lines
         | {_QUOTED} | \\. | \$\((?:[^()]|\([^()]*\))*\) | \$\{{[^}}]*\}}
         | (?P<literal> (?<=[ =]) (?=\{{[ ]*["']) {_JSON} | (?<=[ =]) \[["'][^\]\n]*\]  # JSON that lost its quotes
                      | {PLACEHOLDER.replace(" ", "[ ]")} )
         | (?P<remark> (?<=[\w"']) (?<!\bthen) (?<!\bdo) (?<!\belse) (?<!\bif) (?<!nohup) [ ]* \([^()\n]+\) )
         | \$(?P<variable>[A-Za-z_]\w*)                                       # in mid-word, the parser needs braces
         | (?P<dash> (?<![^\s]) -?[\u2013\u2014]-? (?=[A-Za-z]) )             # two dashes, typeset
    """,
    re.VERBOSE | re.DOTALL,
)


class Statement(NamedTuple):
    """Shell source, with the place of each of its lines."""

    text: str
    places: tuple[Place, ...]


class _Open(NamedTuple):
    """What a line leaves open."""

    quote: str = ""
    brackets: int = 0


def without_prompt(text: str) -> str:
    """Return a line without its indent and the prompt of a shell, a notebook or Python."""
    text = text.strip()
    prompt = _PROMPT.match(text)
    return text[prompt.end() :] if prompt else text


def take_statement(lines: Sequence[Line], start: int) -> tuple[Statement, int]:
    """Return the statement that starts at a line, and the position after it. A block such as `if` is one statement."""
    lines = lines[start : start + MOST_LINES]
    first, first_end = _logical_line(lines, 0)
    rows = list(first)
    end = first_end
    depth = _change_of_depth(first)
    ends_ahead = len(_MAY_CLOSE.findall("\n".join(line.text for line in lines[end:]))) if depth > 0 else 0
    while 0 < depth <= ends_ahead and end < len(lines):
        more, end = _logical_line(lines, end)
        rows += more
        depth += _change_of_depth(more)
    if depth > 0:  # it only looked like a block, or its end was not pasted
        rows, end = first, first_end
    text = _DAMAGE.sub(_repaired, "\n".join(text for text, _ in rows))
    return Statement(text, tuple(place for _, place in rows)), start + end


def _logical_line(lines: Sequence[Line], position: int) -> tuple[list[tuple[str, Place]], int]:
    rows: list[tuple[str, Place]] = []
    text = without_prompt(lines[position].text)
    while True:
        *whole, last = _until_closed(text, lines, position)
        rows += zip(whole, (line.place for line in lines[position:]), strict=False)
        position += len(whole)
        last, backslashes = _CONTINUED.subn("", last)
        rows.append((last.rstrip(), lines[position].place))
        following = next((at for at in range(position + 1, len(lines)) if _has_code(lines[at])), None)
        if following is None:
            return rows, position + 1
        last, text = rows[-1][0], lines[following].text.strip()
        if not _goes_on(rows, bool(backslashes), lines, position, following):
            is_wrapped = following == position + 1 and _is_wrapped(text)
            if not (is_wrapped and ENGINE_COMMAND.search(" ".join(row for row, _ in rows))):
                return rows, position + 1
            last, text = _rejoined(last, text)
        rows[-1] = (f"{last} \\", rows[-1][1])
        # The `>` of a redirection was taken for that of a quotation.
        if lines[following].is_quoted and not lines[position].is_quoted and _is_a_redirection(text):
            text = f">{text}"
        position = following


def _until_closed(text: str, lines: Sequence[Line], position: int) -> list[str]:
    """Return a line without its comment, and the further lines that its open quotes and brackets take in."""
    first, left_open = _scanned(text, _Open())
    texts, state = [first], left_open
    while state != _Open() and position + len(texts) < len(lines):
        more, state = _scanned(lines[position + len(texts)].text, state)
        texts.append(more)
    if state == _Open():
        return texts
    # Never closed: what is open is marked as cut, and costs only the rest of its own line.
    cut, backslashes = _CONTINUED.subn("", first)
    return [f"{cut}…{left_open.quote}{')' * left_open.brackets}" + " \\" * backslashes]


def _scanned(text: str, state: _Open) -> tuple[str, _Open]:
    """Return the line without its comments, and what is open after it."""
    quote, brackets = state
    kept: list[str] = []
    position = 0
    for special in _SPECIAL.finditer(text):
        mark = special[0]
        if quote:
            if mark == quote or (quote == "'" and mark == "\\'"):
                quote = ""
        elif mark in "#\uff0c\u3002\uff1b":  # a comment, or a Chinese sentence that goes on after the command
            cut = " …" if mark != "#" and re.search(r"--[a-z]", text[special.end() :]) else ""
            return "".join([*kept, text[position : special.start()]]).rstrip() + cut, _Open("", brackets)
        elif mark.startswith("`#") or special["apostrophe"]:
            kept.append(text[position : special.start()])
            position = special.end()
        elif mark in ("'", '"'):
            quote = mark
        elif mark in ("(", ")"):
            brackets = brackets + 1 if mark == "(" else max(0, brackets - 1)
    return "".join([*kept, text[position:]]), _Open(quote, brackets)


def _has_code(line: Line) -> bool:
    return line.text.strip(" \t\\")[:1] not in ("", "#")


def _is_a_redirection(text: str) -> bool:
    return bool(_REDIRECTED.fullmatch(text) and re.search(r"log|\.out|\.txt|/dev/null|&", text))


def _goes_on(rows: list[tuple[str, Place]], has_backslash: bool, lines: Sequence[Line], last: int, at: int) -> bool:
    """Whether the line `at` belongs to the command whose `last` line so far is given."""
    text, above = lines[at].text.strip(), rows[-1][0]
    between = [line.text.strip() for line in lines[last + 1 : at]]
    if not above and len(rows) == 1:
        return False
    if above.endswith(("&&", "|")):
        return True
    if _FLAG_FIRST.match(text):
        return has_backslash or not (_SENTENCE_ON_A_FLAG.match(text) or above.endswith(("&", ";")))
    so_far = " ".join(row for row, _ in rows)
    has_engine = bool(ENGINE_COMMAND.search(so_far))
    if has_backslash:  # a stray one may follow a command's last line
        is_new = has_engine and ("" in between or ANY_COMMAND.search(text))
        return not (is_new or text.startswith(("Traceback", "**")))
    if between:
        return False
    text = _CONTINUED.sub("", text).rstrip()
    before_a_flag = at + 1 < len(lines) and _FLAG_FIRST.match(lines[at + 1].text.strip())
    if has_engine:
        return bool(_LONE_VALUE.fullmatch(text) and (before_a_flag or _awaits(above, text) or text in ("...", "…")))
    if CONTAINER_COMMAND.search(so_far):  # its image, and then the command for the image
        is_an_image = re.match(r"[\w.$/{}-]+[/:][\w.:/@${}-]+(?:\s|$)", text)
        return bool(is_an_image or (ENGINE_COMMAND.search(text) and not re.search(r"sh$|infinity$", above)))
    return False


def _is_wrapped(text: str) -> bool:
    """Whether a line is the rest of one that a terminal has wrapped: it has an engine's flags, and no program."""
    typed = set(re.findall(r"(?<= )--[a-z][\w-]*", text))
    if not typed - _OF_CLIENTS_TOO or _PROGRAM.match(text) or _PROSE.search(text):
        return False
    return any(all(flags.is_known(server, flag) for flag in typed) for server in SERVERS)


def _rejoined(above: str, text: str) -> tuple[str, str]:
    """The break may be inside a word or between two. Where that cannot be told, the word above is unknown."""
    last, (first, _, rest) = above.rpartition(" ")[2], text.partition(" ")
    if not last.startswith("-"):
        return f"{above}…", rest
    is_one_flag = any((last + first)[2:].replace("-", "_") in flags.options_ever(server) for server in SERVERS)
    return (above + first, rest) if is_one_flag else (above, text)


def _awaits(above: str, text: str) -> bool:
    """Whether a line ends in a flag, and the next is its value and no word of a sentence or a script."""
    return bool(_FLAG_LAST.search(above)) and (above.endswith(" serve") or not re.fullmatch(r"[A-Za-z]+|\w+=.*", text))


def _change_of_depth(rows: list[tuple[str, Place]]) -> int:
    text = re.sub(_QUOTED, "''", " ".join(row for row, _ in rows))
    return len(_OPENS_A_BLOCK.findall(text)) - len(_CLOSES_A_BLOCK.findall(text))


def _repaired(damage: re.Match[str]) -> str:
    if damage["space"] or damage["here"]:
        return " "
    if damage["remark"]:
        return f" {shlex.quote(damage[0].strip())}"
    if damage["variable"]:
        return f"${{{damage['variable']}}}"
    if damage["dash"]:
        return "--"
    return shlex.quote(damage[0]) if damage["literal"] else damage[0]
