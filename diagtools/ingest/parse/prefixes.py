"""What loggers, launchers and mail put before each line, in any order and number."""

from __future__ import annotations

import re
from typing import NamedTuple

_LEVEL = r"(?P<level>DEBUG|INFO|WARNING|ERROR|CRITICAL)"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_STAMP = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| UTC| ?[+-]\d\d:?\d\d)?"
_DAY = r"[A-Z][a-z]{2} [ \d]\d"
_FILE = r"(?P<record>[\w./-]{1,200}\.py:\d{1,9})"
# `process` is a name that users know. `sender` only keeps the lines of one writer together.
_AFTER_SPACES = (
    r"\((?P<process>[A-Za-z][\w .=:-]{0,60} pid=\d{1,9})(?:, ip=[^)]{1,60})?\) ?",
    rf"{_LEVEL} {{1,5}}[\d-]{{5,10}}[ -]{_CLOCK}(?: \[?{_FILE}\])?(?: |$)",
    r"\[(?P<process>rank\d{1,6}|default\d{1,6})\]: ?",
    rf"\[{_STAMP}(?P<record>(?: [A-Z]{{1,8}}(?:_[A-Z]{{1,8}})?\d{{1,4}}){{0,8}})\](?: |$)",
    rf"{_STAMP} - (?P<record>[\w.]{{1,200}}) - {_LEVEL} - ",
    rf"{_STAMP} - {_LEVEL} - (?:{_FILE} - )?",
    rf"{_STAMP} \| {_LEVEL} {{1,5}}\| [\w.:<>]{{1,200}} [|-](?: |$)",  # loguru
    rf"(?:(?:INFO|ERROR|WARNING|DEFAULT) )?{_STAMP}(?: (?:stdout|stderr) [FP]| \|)?(?:[ \t]|$)",
    rf"{_DAY} {_CLOCK} \S{{1,80}} (?!Version|version)[\w./@-]{{1,80}}(?:\[\d{{1,9}}\]|(?<=kernel)):(?: |$)",  # syslog
    rf"(?:{_DAY} {_CLOCK}|\[{_CLOCK}\]|{_CLOCK}|\[ {{0,5}}\d{{1,8}}\.\d{{6}}\])(?: |$)",  # ts, CI, dmesg
    rf"\[?(?P<level>[IWEF])\d{{3,4}} {_CLOCK}(?: {{1,9}}\d{{1,20}})? "  # glog
    r"(?P<record>[\w./-]{1,200}:\d{1,9})\](?: |$)",
    rf"\[{_FILE}\](?: |$)",
    r"\((?P<process>(?:Worker|EngineCore|APIServer|VllmWorker)\w{0,30})\) ",  # its pid edited out
    rf"{_LEVEL}(?: {{1,5}}\.\.\.)?(?: {{1,5}}\[?{_FILE}(?:\]| --))? ",
    r"(?:\+ (?=Exception Group)|\| (?=\s{0,40}(?:File \"|Traceback|[\w.]{1,200}(?:Error|Exception)\b)))",
    r"\[(?P<sender>\d{1,3},\d{1,5})\]<std(?:out|err)>: ?",  # mpirun
)
_AT_THE_MARGIN = (
    r"(?P<quote> {0,3}> ?(?!>> ))",
    rf"{_LEVEL}:(?:[\w.]{{1,200}}:| +)",  # logging's default, and uvicorn
    r"\[pod/(?P<sender>[\w./-]{1,200})\] ",
    r"(?P<sender>[a-z][\w.-]{1,62}) {1,60}\|(?: |$)",  # docker compose
    r"(?P<sender>\d{1,3}): (?=\(|\[|INFO|ERROR|WARNING|Traceback|  |[\w.]{1,200}Error)",  # srun --label
)
_PARTS = ("process", "sender", "level", "record", "quote")


class Kind(NamedTuple):
    """For one kind of prefix, the group that holds each part; 0 where it has none."""

    process: int
    sender: int
    level: int
    record: int
    quote: int


def _numbered(patterns: tuple[str, ...], first: int) -> str:
    """Each alternative gets groups of its own, and ends in an empty one that says which it was."""
    return "|".join(
        re.sub(r"\?P<(\w+)>", rf"?P<\g<1>{number}>", pattern) + f"(?P<kind{number}>)"
        for number, pattern in enumerate(patterns, first)
    )


PREFIX = re.compile(f" {{0,40}}(?! )(?:{_numbered(_AFTER_SPACES, 0)})|{_numbered(_AT_THE_MARGIN, len(_AFTER_SPACES))}")
KINDS = {
    PREFIX.groupindex[f"kind{number}"]: Kind(*(PREFIX.groupindex.get(f"{part}{number}", 0) for part in _PARTS))
    for number in range(len(_AFTER_SPACES) + len(_AT_THE_MARGIN))
}
