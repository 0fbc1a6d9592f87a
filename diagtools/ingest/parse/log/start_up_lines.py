"""Read the values that an engine printed as it started.

>>> from diagtools.ingest.parse.lines.report_lines import Line
>>> lines = Lines([Line("log", 7, "GPU KV cache size: 132,128 tokens")])
>>> [(name, fact.value, fact.place.line) for name, fact in start_up_values(lines)]
[('kv_cache_size', '132128', 7)]
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from diagtools.facts.fact import Fact
from diagtools.facts.start_up import PRINTED, WORDS
from diagtools.ingest.parse.lines.report_lines import Lines
from diagtools.ingest.parse.log.log_facts import STARTS

_WORDINGS = [(name, wording) for name, printed in PRINTED.items() for wording in printed.lines]


def start_up_values(lines: Lines) -> Iterator[tuple[str, Fact]]:
    """Yield each value with its name in `PRINTED`, in the order of the log."""
    for line in lines.holding(WORDS):
        text = line.text.strip()
        for name, wording in _WORDINGS:
            if match := wording.search(text):
                yield name, Fact(re.sub(r"'|,(?=\d)", "", match[1]), line.place)


def read_start_up(lines: Lines) -> dict[str, Fact]:
    """Return the values of the last start in a log. Of each it is the first, since a draft model's follow."""
    starts = [line.order for line in lines.holding(STARTS) if line.text.startswith(STARTS)]
    if len(starts) > 1:
        lines = Lines([line for line in lines.all if line.order >= starts[-1]])
    values: dict[str, Fact] = {}
    for name, fact in start_up_values(lines):
        values.setdefault(name, fact)
    return values
