"""A stall that shows only as a log that ends by saying, again and again, that it waits."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from diagtools.facts.fact import Quote
from diagtools.facts.waits import REPEATED_WAIT
from diagtools.ingest.parse.lines.report_lines import Line, Lines
from diagtools.util.lazy_pattern import lazy_pattern

_FEWEST_REPEATS = 3
_WORDS = ("aiting ", "No available ", "generation throughput: 0.0 ")
_WAITS = lazy_pattern(
    r"\b[Ww]aiting (?:for|on|until) "  # Waiting for 1 local, 0 remote core engine proc(s) to start.
    r"|No available (?:block found|node types)"  # SGLang's queue to its workers, and Ray's autoscaler
    # vLLM has requests, and computes nothing.
    r"|prompt throughput: 0\.0 tokens/s, Avg generation throughput: 0\.0 tokens/s, Running: [1-9]"
)
# A healthy start prints these once in each process.
_USUAL = lazy_pattern(r"Waiting for (?:application|pending NCCL work|init message|READY message)")
_PROBE = lazy_pattern(r'"GET /')  # a stalled server still answers a monitor
_NOT_PROGRESS = ("WARNING", "ERROR", "CRITICAL")


def repeated_waits(lines: Lines) -> Iterator[Quote]:
    """Yield for each file the last line that says that it waits, if it is repeated and nothing happens after it.

    >>> texts = [f"Waiting for the lock, {seconds} s" for seconds in (10, 20, 30)]
    >>> [quote.text for quote in repeated_waits(Lines([Line("log", 1, text, level="INFO") for text in texts]))]
    ['Waiting for the lock, 30 s']
    """
    sources = {line.source for line in lines.holding(_WORDS)}
    repeats: Counter[tuple[str, ...]] = Counter()
    last: dict[tuple[str, ...], Line] = {}
    for line in reversed(lines.all if sources else []):
        if line.source not in sources:
            continue
        if _WAITS.search(line.text) and not _USUAL.search(line.text):
            shape = (line.source, line.sender, line.record or "", re.sub(r"\d+", "0", line.text.strip()))
            last.setdefault(shape, line)
            repeats[shape] += 1
            if repeats[shape] == _FEWEST_REPEATS:
                sources.remove(line.source)
                yield Quote(REPEATED_WAIT, last[shape].text.strip(), last[shape].place, last[shape].level)
        elif line.from_logger and line.text and line.level not in _NOT_PROGRESS and not _PROBE.search(line.text):
            sources.remove(line.source)
