"""Find the commands that stand inside a sentence, a string or a message of the shell."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

from diagtools.ingest.parse.launch.command_words import ANY_COMMAND
from diagtools.ingest.parse.lines.report_lines import Line
from diagtools.util.lazy_pattern import lazy_pattern

_WRAPPERS = (
    r"sudo|env|exec|nohup|time|timeout|setsid|stdbuf|uvx?|srun|nsys|numactl|taskset|torchrun|mpirun|(?:ba|z)?sh|ssh"
    r"|docker|podman|nerdctl|nvidia-docker|kubectl|singularity|apptainer|conda|tmux|screen|eval|cd|source|export"
    r"|compute-sanitizer|ncu|gdb|py-spy|vllm|sglang|python[\d.]*|echo|pkill|pgrep|ps"
)
# The first word of a line of shell: a program that may lead to an engine, a variable, or an assignment.
SHELL_WORD = lazy_pattern(rf"""(?:[\w.~$/{{}}-]*/)?(?:{_WRAPPERS})(?=\s|$)|"?\$\{{?[A-Za-z_]|[A-Za-z_]\w*\+?=""")
_QUOTES = lazy_pattern(r"`{1,3}|\"{3}|'{3}|(?<![\w`])[\"']|(?<=\bf)[\"']")
_END_OF_A_CLAUSE = lazy_pattern(r"[.;!] |。|\b(?:but|while|whereas|however)\b", re.IGNORECASE)
_SENTENCE_GOES_ON = lazy_pattern(r"(?<=\w)(?:[,.] [A-Za-z][^\"'-]*|\.)$")
_MORE_FLAGS = lazy_pattern(r" (?:plus|with|and|\+) `(-[^`]*)`")
_LANGUAGE = lazy_pattern(r"(?:bash|shell|sh|console|text)\s+(?!-)")


class Quoted(NamedTuple):
    """A command from a sentence."""

    lines: list[Line]  # with nothing but the command
    clause: str  # what the sentence says of it
    is_marked: bool  # quotes or a colon set it apart, so that it is surely a command
    is_closed: bool  # its end is marked too


def commands_in_prose(lines: Sequence[Line]) -> list[Quoted]:
    """Return each command in the first line. One may go on in the further lines.

    >>> found = commands_in_prose([Line("report", 1, "`vllm serve a` works, but `vllm serve b -tp 2` fails.")])
    >>> [(quoted.lines[0].text, quoted.clause) for quoted in found]
    [('vllm serve a', '`…` works, '), ('vllm serve b -tp 2', ' `…` fails.')]
    """
    text, found, position = lines[0].text, [], 0
    spans: list[tuple[int, int, list[Line]]] = []
    while len(spans) < 8 and (command := ANY_COMMAND.search(text, position)):
        opening = _open_quote(text, position, command.start())
        if opening is None:
            if spans:
                break
            start = _start_of_shell(text, command.start())
            before = text[:start].rstrip(" *")
            command_lines = [
                dataclasses.replace(lines[0], text=_SENTENCE_GOES_ON.sub("", text[start:].rstrip("`"))),
                *lines[1:],
            ]
            return [
                Quoted(command_lines, before, before.endswith((":", "\uff1a")) or not re.search(r"\w", before), False)
            ]
        inside, position = _until(opening[0], lines, opening.end())
        if more := _MORE_FLAGS.match(text, position):
            inside = [dataclasses.replace(inside[0], text=f"{inside[0].text} {more[1]}")]
            position = more.end()
        spans.append((opening.start(), position, inside))
    for start, end, inside in spans:
        before = _END_OF_A_CLAUSE.split(text[max([0, *(stop for _, stop, _ in spans if stop <= start)]) : start])[-1]
        after = text[end : min([len(text), *(begin for begin, _, _ in spans if begin >= end)])]
        clause = f"{before}`…`{_END_OF_A_CLAUSE.split(after)[0]}"
        found.append(Quoted(inside, clause, True, True))
    return found


def _open_quote(text: str, position: int, before: int) -> re.Match[str] | None:
    """Return the quote that is open at the place `before`."""
    while quote := _QUOTES.search(text, position, before):
        closed = text.find(quote[0], quote.end(), before)
        if closed < 0:
            return quote
        position = closed + len(quote[0])
    cells = list(re.compile(r"\|").finditer(text, 0, before)) if text.startswith("|") else []
    return cells[-1] if cells else None  # a table's cell


def _until(quote: str, lines: Sequence[Line], start: int) -> tuple[list[Line], int]:
    """Return the lines inside a quote, and where it ends in the first line."""
    first = lines[0].text
    if len(quote) == 3 and (language := _LANGUAGE.match(first, start)):
        start = language.end()
    inside: list[Line] = []
    for line in lines:
        text, closed, _ = (line.text if inside else first[start:]).partition(quote)
        if inside and not line.text.strip() and len(quote) < 3 and not inside[-1].text.endswith("\\"):
            break
        inside.append(dataclasses.replace(line, text=text))
        if closed:
            break
    return inside, start + len(inside[0].text) + len(quote) if len(inside) == 1 else len(first)


def _start_of_shell(text: str, command: int) -> int:
    """Return where the shell words that lead up to a command begin."""
    start = command
    for word in reversed(list(re.finditer(r"[!-~]+", text[:command]))[-40:]):
        offset = word[0].rfind(":") + 1 if "=" not in word[0] else 0  # `command:python`
        is_shell = SHELL_WORD.match(word[0], offset) or word[0] in ("-u", "run", "&&")
        is_the_verb = word[0] == "run" and start == command  # "I run vllm serve", and not `uv run python`
        if is_the_verb or not is_shell:
            break
        start = word.start() + offset
    return start
