"""Split a paste into lines, and peel off what terminals, loggers and web pages put around them."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

from diagtools.facts.fact import Place
from diagtools.inputs.files import Source
from diagtools.text import printable

MAX_LINE = 20_000

# A colour code's ESC survives a paste as itself, as a replacement mark, spelled out, or not at all.
_ESCAPE = re.compile(
    r"(?:\x1b|\ufffd|␛|←|\^\[|#033|\\033|\\x1[bB]|\\u001[bB]|\\e|<0x1b>|\?(?=\[[\d;]+m))\[[\d;?]{0,30}[A-Za-z]"
    r"|\x1b\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)"
    r"|\[\d{1,2}(?:;\d{1,3}){0,4}m(?!s?\])"
)
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|nbsp|apos|#\d{2,3}|#x[0-9a-fA-F]{2});")
_MARKUP = re.compile(r"</?(?:details|summary|code|pre|p|br ?/?)>")
_TYPOGRAPHY = {0xA0: " ", 0x202F: " ", 0x3000: " ", 0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}

_LEVEL = r"(?P<level>DEBUG|INFO|WARNING|ERROR|CRITICAL)"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_STAMP = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
_PROCESS = r"\((?P<process>[A-Za-z][\w .=:-]{0,60} pid=\d+)(?:, ip=[^)]{1,60})?\)"
_PREFIXES = [
    re.compile(pattern)
    for pattern in (
        rf" *{_PROCESS} ?",
        rf" *{_LEVEL} {{1,5}}[\d-]{{5,10}}[ -]{_CLOCK}(?: \[?(?P<record>[\w./-]+\.py:\d+)\])?(?: |$)",
        r" *\[(?P<process>rank\d+|default\d+)\]: ?",
        rf" *\[{_STAMP}(?P<record>(?: [A-Z]+\d+)*)\](?: |$)",
        rf" *{_STAMP} - (?P<record>[\w.]+) - {_LEVEL} - ",
        rf" *(?:(?:INFO|ERROR|WARNING) )?{_STAMP}(?: (?:stdout|stderr) [FP])?(?:[ \t]|$)",
        rf" *[A-Z][a-z]{{2}} [ \d]\d {_CLOCK} \S{{1,80}} [^\s:]{{1,80}}:(?: |$)",  # syslog
        rf" *\[?(?P<level>[IWEF])\d{{3,4}} {_CLOCK}(?: +\d+)? (?P<record>[\w./-]+:\d+)\](?: |$)",  # glog
        r" *\[(?P<record>[\w./-]+\.py:\d+)\](?: |$)",
        r" *\((?P<process>(?:Worker|EngineCore|APIServer|VllmWorker)\w{0,30})\) ",  # its pid edited out
        rf" *{_LEVEL}(?: {{1,5}}\.\.\.)?(?: {{1,5}}\[?(?P<record>[\w./-]+\.py:\d+)(?:\]| --))? ",
        rf"{_LEVEL}:(?:[\w.]+:| +)",  # logging's default, and uvicorn
        r"\[pod/[\w./-]{1,200}\] ",
        r"(?!GPU\d)[a-z][\w.-]{1,62} +\|(?: |$)",  # docker compose
        r" *(?:\+ (?=Exception Group)|\| (?=\s*(?:File \"|Traceback|[\w.]+(?:Error|Exception)\b)))",
    )
]
_QUOTE_MARKS = re.compile(r" {0,3}(?:> ?)(?!>> )")
_WRAPPED = re.compile(r"\s*(\*\*|`{1,3})([^`*].*?)\1\s*")
_GLUED_PROCESS = re.compile(rf"(?<=[^\s*`>])(?={_PROCESS.replace('?P<process>', '?:')} (?:INFO|WARNING|ERROR) )")
_PROGRESS_BAR = re.compile(r"%\|[^|]{0,300}\| *[\d./]+ \[[^\]]{1,200}\]")
_RAY_REPEAT = re.compile(r" \[repeated \d+x across cluster\].*")
_GLOG_LEVELS = {"I": "INFO", "W": "WARNING", "E": "ERROR", "F": "CRITICAL"}

# What separates an issue's opening post from the comments under it.
_END_OF_TEMPLATE = re.compile(r"(?:#+ )?Before submitting a new issue")
_COMMENT_HEADER = re.compile(r"\W{0,4}[\w-]{1,39}\W{0,2} (?:commented|wrote|replied)(?::| on .*| .* ago.*)?")
_NAME_TAG = re.compile(r"\[[\w-]{1,39}\]")
_CONTENT = re.compile(r"```|[\w.]+Error: |vllm serve")
_TITLE_LINES = 6


@dataclass(slots=True)
class Line:
    source: str
    number: int
    text: str
    process: str | None = None
    level: str | None = None
    record: str | None = None  # the logger call that wrote it; one call may span lines
    logged: bool = False  # it carried some log prefix
    post: int = 0  # 0 is the opening post, or the whole of a plain log

    @property
    def place(self) -> Place:
        return Place(self.source, self.number)


def read_lines(source: Source) -> list[Line]:
    lines = list(_split(source))
    if _breaks_are_doubled(lines):
        lines = _without_doubled_breaks(lines)
    _number_posts(lines)
    return lines


def _split(source: Source) -> Iterator[Line]:
    for number, raw in enumerate(source.text.split("\n" if "\n" in source.text else "\r"), start=1):
        # A progress bar redraws with CR, and another process may write right after it.
        for piece in raw.rstrip("\r").split("\r"):
            text = _clean(piece[:MAX_LINE])
            if "%|" in text:
                text = _PROGRESS_BAR.sub("\\g<0>\n", text).rstrip()
            if " pid=" in text:
                text = _GLUED_PROCESS.sub("\n", text)
            for part in text.split("\n"):
                yield _peel(Line(source.name, number, part))


def _clean(text: str) -> str:
    if "[" in text or "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "<" in text:
        text = _MARKUP.sub("", text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not (text.isascii() and text.isprintable()):
        # An undecodable byte at either end of a line would hide its prefix or its last word.
        text = printable(text.translate(_TYPOGRAPHY)).strip("\ufffd")
    return text.rstrip()


def _peel(line: Line) -> Line:
    text = line.text
    for _ in range(8):
        if quoted := _QUOTE_MARKS.match(text):
            text = text[quoted.end() :]
            continue
        if not line.logged and (wrapped := _WRAPPED.fullmatch(text)):
            text = wrapped[2]
        match = next((found for prefix in _PREFIXES if (found := prefix.match(text))), None)
        if match is None:
            break
        parts = match.groupdict()
        line.logged = True
        line.process = line.process or parts.get("process")
        if level := parts.get("level"):
            line.level = _GLOG_LEVELS.get(level, level)
        if "record" in parts or level:
            line.record = parts.get("record") or line.level or "time"
        text = text[match.end() :]
    line.text = _RAY_REPEAT.sub("", text) if "[repeated" in text else text
    return line


def _breaks_are_doubled(lines: list[Line]) -> bool:
    filled = [bool(line.text or line.logged) for line in lines]
    return sum(filled) > 3 and not any(a and b for a, b in zip(filled, filled[1:], strict=False))  # noqa: RUF007


def _without_doubled_breaks(lines: list[Line]) -> list[Line]:
    kept, blanks = [], 0
    for line in lines:
        blanks = 0 if line.text or line.logged else blanks + 1
        if blanks % 2 == 0:
            kept.append(line)
    return kept


def _number_posts(lines: list[Line]) -> None:
    post, filled, content = 0, 0, False
    for position, line in enumerate(lines):
        text = line.text.strip()
        if text and not line.logged:
            alone = position + 1 < len(lines) and not lines[position + 1].text
            header = _COMMENT_HEADER.fullmatch(text) or (alone and _NAME_TAG.fullmatch(text))
            # A header right under the title names the reporter.
            if _END_OF_TEMPLATE.match(text) or (header and (content or filled > _TITLE_LINES)):
                post += 1
            content = content or bool(header)
        content = content or line.logged or bool(_CONTENT.match(text))
        filled += bool(text)
        line.post = post
