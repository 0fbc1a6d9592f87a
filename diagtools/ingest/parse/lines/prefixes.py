"""What loggers, launchers and mail put before each line, in any order and number.

`PREFIX` matches one prefix, and `KINDS` says which of its groups has each part:

>>> match = PREFIX.match("ERROR 01-22 09:14:05 [core.py:935] ValueError: no room")
>>> kind = KINDS[match.lastindex]
>>> match[kind.level], match[kind.record], match.string[match.end() :]
('ERROR', 'core.py:935', 'ValueError: no room')
"""

from __future__ import annotations

import re
from typing import NamedTuple

from diagtools.util.lazy_pattern import lazy_pattern

_LEVEL = r"(?P<level>DEBUG|INFO|WARNING|ERROR|CRITICAL)"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_STAMP = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| UTC| ?[+-]\d\d:?\d\d)?"
_DAY = r"[A-Z][a-z]{2} [ \d]\d"
_FILE = r"(?P<record>[\w./-]{1,200}\.py:\d{1,9})"
# `process` is a name that users know. `sender` only keeps the lines of one writer together.
_AFTER_SPACES = (
    # vLLM and Ray: (Worker_TP0 pid=12, ip=192.0.2.1)
    r"\((?P<process>[A-Za-z][\w .=:-]{0,60} pid=\d{1,9})(?:, ip=[^)]{1,60})?\) ?",
    # vLLM: ERROR 01-22 09:14:05 [core.py:935]
    rf"{_LEVEL} {{1,5}}[\d-]{{5,10}}[ -]{_CLOCK}(?: \[?{_FILE}\])?(?: |$)",
    # torch: [rank0]:
    r"\[(?P<process>rank\d{1,6}|default\d{1,6})\]: ?",
    # SGLang: [2026-01-02 03:04:05 DP0 TP1]
    rf"\[{_STAMP}(?P<record>(?: [A-Z]{{1,8}}(?:_[A-Z]{{1,8}})?\d{{1,4}}){{0,8}})\](?: |$)",
    # 2026-01-02 03:04:05,123 - my.logger - INFO -
    rf"{_STAMP} - (?P<record>[\w.]{{1,200}}) - {_LEVEL} - ",
    # 2026-01-02 03:04:05,123 - INFO - core.py:12 -
    rf"{_STAMP} - {_LEVEL} - (?:{_FILE} - )?",
    # loguru: 2026-01-02 03:04:05.123 | INFO     | launcher:relay:88 -
    rf"{_STAMP} \| {_LEVEL} {{1,5}}\| [\w.:<>]{{1,200}} [|-](?: |$)",
    # Containers and clouds: 2026-01-02T03:04:05.123Z stderr F
    rf"(?:(?:INFO|ERROR|WARNING|DEFAULT) )?{_STAMP}(?: (?:stdout|stderr) [FP]| \|)?(?:[ \t]|$)",
    # syslog: Mar  4 05:06:07 box vllm[12]:
    rf"{_DAY} {_CLOCK} \S{{1,80}} (?!Version|version)[\w./@-]{{1,80}}(?:\[\d{{1,9}}\]|(?<=kernel)):(?: |$)",
    # ts, CI and dmesg: `Mar 04 05:06:07`, `[05:06:07]`, `[  12.345678]`
    rf"(?:{_DAY} {_CLOCK}|\[{_CLOCK}\]|{_CLOCK}|\[ {{0,5}}\d{{1,8}}\.\d{{6}}\])(?: |$)",
    # glog: [E611 01:51:09.94 ProcessGroupNCCL.cpp:1896]
    rf"\[?(?P<level>[IWEF])\d{{3,4}} {_CLOCK}(?: {{1,9}}\d{{1,20}})? "
    r"(?P<record>[\w./-]{1,200}:\d{1,9})\](?: |$)",
    # [core.py:935]
    rf"\[{_FILE}\](?: |$)",
    # With the pid edited out: (Worker_TP0)
    r"\((?P<process>(?:Worker|EngineCore|APIServer|VllmWorker)\w{0,30})\) ",
    # With no time: `ERROR ... [core.py:935]`, `ERROR worker.py:12 --`
    rf"{_LEVEL}(?: {{1,5}}\.\.\.)?(?: {{1,5}}\[?{_FILE}(?:\]| --))? ",
    # The margin of an exception group: `+` before its heading, and `|` before its lines
    r"(?:\+ (?=Exception Group)|\| (?=\s{0,40}(?:File \"|Traceback|[\w.]{1,200}(?:Error|Exception)\b)))",
    # mpirun: [1,0]<stderr>:
    r"\[(?P<sender>\d{1,3},\d{1,5})\]<std(?:out|err)>: ?",
)
_AT_THE_MARGIN = (
    # A quotation in mail or Markdown, but not Python's prompt: >
    r"(?P<quote> {0,3}> ?(?!>> ))",
    # logging's default, and uvicorn: `ERROR:root:`, `INFO:`
    rf"{_LEVEL}:(?:[\w.]{{1,200}}:| +)",
    # docker build: #24 812.3
    r"(?P<sender>#\d{1,3}) \d{1,6}\.\d{1,3} ",
    # kubectl: [pod/server-0/vllm]
    r"\[pod/(?P<sender>[\w./-]{1,200})\] ",
    # docker compose: vllm-1  |
    r"(?P<sender>[a-z][\w.-]{1,62}) {1,60}\|(?: |$)",
    # srun --label: `3:` before what looks like a log
    r"(?P<sender>\d{1,3}): (?=\(|\[|INFO|ERROR|WARNING|Traceback|  |[\w.]{1,200}Error)",
)
_PARTS = ("process", "sender", "level", "record", "quote")


class Kind(NamedTuple):
    """The number of the group for each part of one kind of prefix, or 0 where it has no such part."""

    process: int
    sender: int
    level: int
    record: int
    quote: int


def _numbered(patterns: tuple[str, ...], first: int) -> str:
    """Join the patterns as alternatives. Each gets groups of its own, and ends in an empty one that identifies it."""
    return "|".join(
        re.sub(r"\?P<(\w+)>", rf"?P<\g<1>{number}>", pattern) + f"(?P<kind{number}>)"
        for number, pattern in enumerate(patterns, first)
    )


PREFIX = lazy_pattern(
    f" {{0,40}}(?! )(?:{_numbered(_AFTER_SPACES, 0)})|{_numbered(_AT_THE_MARGIN, len(_AFTER_SPACES))}"
)
KINDS = {
    PREFIX.groupindex[f"kind{number}"]: Kind(*(PREFIX.groupindex.get(f"{part}{number}", 0) for part in _PARTS))
    for number in range(len(_AFTER_SPACES) + len(_AT_THE_MARGIN))
}
