"""A report's own text, with the numbers of its lines, which the evidence cites."""

from __future__ import annotations

from diagtools.ingest.read.source import Source
from diagtools.output.views.render.blocks import Verbatim
from diagtools.util.text import shorten

_AT_EACH_END, _LONGEST_LINE = 1000, 2000


def numbered(source: Source) -> Verbatim:
    """Return one part of a report. It is not redacted. Of a long one, only the start and the end are given."""
    lines = list(enumerate(source.text.rstrip().split("\n"), 1))
    left_out = len(lines) - 2 * _AT_EACH_END
    if left_out > 0:
        del lines[_AT_EACH_END:-_AT_EACH_END]
    shown = [f"{source.true_number(number):4} {shorten(line, _LONGEST_LINE)}" for number, line in lines]
    if left_out > 0:
        shown.insert(_AT_EACH_END, "(the middle is left out)")
    return Verbatim("\n".join(shown))
