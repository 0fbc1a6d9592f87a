"""A report as lines without their prefixes, oldest first."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from diagtools.facts.fact import Place
from diagtools.ingest.parse.lines.paste import BREAK, MAX_LINE, undamaged, unwrapped_record
from diagtools.ingest.parse.lines.prefixes import KINDS, PREFIX
from diagtools.ingest.parse.lines.wrapping import with_frames_rejoined
from diagtools.ingest.read.source import Source
from diagtools.util.lazy_pattern import lazy_pattern
from diagtools.util.line_index import LineIndex

_WRAPPED = lazy_pattern(r"(\*\*|`{1,3})([^`*].*)\1")
_RAY_REPEAT = lazy_pattern(r" \[repeated \d+x across cluster\][^\r\n]*")
_GLOG_LEVELS = {"I": "INFO", "W": "WARNING", "E": "ERROR", "F": "CRITICAL"}
_MOST_PREFIXES, _MOST_UNKNOWN, _LONGEST_LEAD = 8, 12, 250
TIME = "time"  # the record of a logger that prints only that


@dataclass(slots=True)
class Line:
    """One line of a report, with what its prefixes said about it."""

    source: str
    number: int
    text: str
    prefix: str = ""  # all that loggers put before it
    process: str | None = None
    sender: str = ""  # tells apart the writers whose lines interleave
    level: str | None = None
    record: str | None = None  # the logger call that wrote it; one call may span lines
    post: int = 0  # 0 is the opening post, or the whole of a plain log
    order: int = 0  # in the whole report; numbers run backwards in a log that came newest first
    after_gap: bool = False  # lines of a large log were left out above it
    may_be_cut: bool = False  # the paste ends here, with no line break
    is_merged: bool = False  # Ray printed it in place of several that read alike
    is_quoted: bool = False  # a `>` stood before it

    @property
    def place(self) -> Place:
        """The line's source and number."""
        return Place(self.source, self.number)

    @property
    def from_logger(self) -> bool:
        """Whether a logger wrote the line. A timestamp alone does not count, since any text can have one."""
        return bool(self.level or self.record or self.process)


class Lines:
    """Some lines, with a quick search for those that contain certain words."""

    def __init__(self, lines: list[Line]) -> None:
        self.all = lines

    @cached_property
    def index(self) -> LineIndex:
        """The index that searches all the lines at once."""
        return LineIndex([line.text for line in self.all])

    def holding(self, words: Iterable[str]) -> list[Line]:
        """Return the lines that contain any of these words, in order."""
        return [self.all[position] for position in self.index.holding(words)]


def split_lines(source: Source) -> list[Line]:
    """Split a source into lines, with paste damage repaired and loggers' prefixes taken off.

    >>> (line,) = split_lines(Source("log", "(Worker_TP0 pid=12) ERROR 01-22 09:14:05 [core.py:935] KeyError: 1"))
    >>> line.process, line.level, line.record, line.text
    ('Worker_TP0 pid=12', 'ERROR', 'core.py:935', 'KeyError: 1')
    """
    lines: list[Line] = []
    name, number = source.name, 0
    text = undamaged(source.text)
    has_marks = "\ufffd" in text
    has_merged = "[repeated" in text
    for position, raw in enumerate(text.replace("\r\n", "\n").split("\n")):
        number = source.jumps.get(position, number + 1)
        first, merged = len(lines), 0
        if has_merged:
            raw, merged = _RAY_REPEAT.subn("", raw)
        pieces = raw.rstrip(BREAK).split(BREAK) if BREAK in raw else (raw,)
        for piece in pieces:
            kept = piece[:MAX_LINE]
            if has_marks:  # an undecodable byte at either end would hide the line's prefix or its last word
                kept = kept.strip("\ufffd")
            line = Line(name, number, kept.rstrip())
            if merged:
                line.is_merged = True
            if line.text:
                _peel(line)
            lines += _of_a_record(line) if line.prefix and line.text.startswith('{"') else [line]
        if position in source.jumps:
            lines[first].after_gap = True
    lines[-1].may_be_cut = True
    if '", line ' in text:
        _peel_unknown_prefixes(lines)
    if "File" in text:
        lines = with_frames_rejoined(lines)
    _drop_shared_timestamps(lines)
    return _without_doubled_breaks(lines) if _breaks_are_doubled(lines) else lines


def _of_a_record(line: Line) -> list[Line]:
    """The lines in a JSON record that stands behind a prefix. Each gets that prefix."""
    lines = [replace(line, text=text.rstrip()) for text in unwrapped_record(line.text).split(BREAK)]
    for inner in lines:
        _peel(inner)
    return lines


def _peel(line: Line) -> None:
    text = line.text
    for _ in range(_MOST_PREFIXES):
        if (
            not (line.process or line.level)
            and text[-1:] in ("*", "`")
            and (wrapped := _WRAPPED.fullmatch(text.lstrip()))
        ):
            text = wrapped[2].rstrip("`")
        match = PREFIX.match(text)
        if match is None:
            break
        text = text[match.end() :]
        process, sender, level, record, quote = KINDS[match.lastindex or 0]
        if quote:
            line.is_quoted = True
            continue
        line.prefix += match[0]
        if process:
            # The innermost names the worker, but torch's [rank0] says less than vLLM's own name for it.
            if line.process is None or " pid=" in match[process]:
                line.process, line.sender = match[process], line.sender.removesuffix(line.process or "")
            line.sender += match[process]
        elif sender:
            line.sender += match[sender]
        elif level or record:
            if level:
                line.level = _GLOG_LEVELS.get(match[level], match[level])
            line.record = (match[record] if record else None) or line.level or TIME
    line.text = text


def _peel_unknown_prefixes(lines: Sequence[Line]) -> None:
    """Every logger can be set to a format of its own. What stands before a traceback's frames shows it."""
    tried: set[str] = set()
    for frame in [line for line in lines if '", line ' in line.text]:
        lead = _unknown_lead(frame.text)
        shape = re.sub(r"\d+", r"\\d+", re.sub(r"(?:\\ )+", " +", re.escape(lead)))
        if not lead or shape in tried:
            continue
        if len(tried) == _MOST_UNKNOWN:
            return
        tried.add(shape)
        prefix = re.compile(f" {{0,40}}{shape}(?: |$)")
        matches = [(line, match) for line in lines if (match := prefix.match(line.text))]
        if len(matches) < 2:  # one such line is a sentence, or two lines that were joined
            continue
        for line, match in matches:
            line.prefix = line.prefix + match[0]
            line.text = line.text[match.end() :].removesuffix("│").rstrip()
            if "WARN" in lead:
                line.level = "WARNING"
            _peel(line)


def _unknown_lead(text: str) -> str:
    """What is before the frame, up to the prefixes that are known."""
    at = text.find('File "', 0, _LONGEST_LEAD)
    if at <= 0 or not text[:at].strip():
        return ""
    for word in re.finditer(r"(?<= )[^ ]", text[: at + 1]):
        rest = Line("", 0, text[word.start() :])
        _peel(rest)
        if rest.text.lstrip().startswith('File "') and text[: word.start()].strip():
            return text[: word.start()].strip()
    return ""


def _drop_shared_timestamps(lines: Sequence[Line]) -> None:
    """Stop a timestamp from marking a new record if every line has one, since a terminal added those.

    SGLang's logger stamps only the first line of a record.
    """
    inner_lines_are_stamped = any(
        line.record == TIME and line.text.lstrip().startswith(('File "', "GPU 0: ")) for line in lines
    )
    if inner_lines_are_stamped or all(line.prefix or not line.text for line in lines):
        for line in lines:
            if line.record == TIME:
                line.record = None


def _breaks_are_doubled(lines: Sequence[Line]) -> bool:
    filled, previous_is_filled = 0, False
    for line in lines:
        is_filled = bool(line.text or line.prefix)
        if is_filled:
            if previous_is_filled:
                return False
            filled += 1
        previous_is_filled = is_filled
    return filled > 3


def _without_doubled_breaks(lines: Sequence[Line]) -> list[Line]:
    kept, blanks = [], 0
    for line in lines:
        blanks = 0 if line.text or line.prefix else blanks + 1
        if blanks % 2 == 0:
            kept.append(line)
    return kept
