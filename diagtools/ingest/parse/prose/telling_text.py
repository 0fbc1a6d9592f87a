"""The part of an issue or a pull request that sets it apart from the others."""

from __future__ import annotations

import re
from itertools import groupby

from diagtools.ingest.parse.lines.prefixes import PREFIX
from diagtools.util.lazy_pattern import lazy_pattern

_MOST_READ, _MOST_KEPT, _LONGEST_LINE = 200_000, 16_000, 1000
_HIDDEN = lazy_pattern(r"(?s)<!--.*?(?:-->|\Z)")
_LINK = lazy_pattern(r"https?://(?!huggingface\.co/)\S+")  # a link to the hub names a model
# collect_env's output, in any language, up to the end of its block.
_DUMP = lazy_pattern(r"(?s)(?:Collecting environment|PyTorch version *:).*?(?P<end>```|</details>|\n###? |\Z)")
# Elsewhere, this many lines in a row such as `OS  : Ubuntu`, with the banners between them, are a dump of the machine.
_DUMP_LINES = 6
_PAIR = lazy_pattern(
    r"(?![\w.]{0,60}(?:Error|Exception)\b)[\w .()/,-]{2,60}:(?:\s|$)|={5,}|\w+ Info$|[A-Z][A-Z_0-9]+=\S*$"
)
_IN_EVERY_REPORT = lazy_pattern(
    r"""(?x)
      [-*][ ]\[[ xX]\]                               # a template's checklist
    | \#{2,4}[ ].{0,40}$                             # and its headings
    | [\w .()/,-]{2,40}(?<!Error):[ ]+(?:v?\d[\w.+-]*|Module[ ]Not[ ]Found)$  # a dump's `torch: 2.9.1`
    | \[(?:pip3?|conda)\] | [\w.-]+(?:==|[ ]{2,})\d[\w.+-]*$        # a list of packages
    | (?:GPU|NIC|HCA)\d+[\s:] | (?:X|SYS|NODE|PHB|PXB|PIX|NV\#)[ ]+=[ ]  # the topology and its legend
    | (?:Vulnerability[ ]|Flags:|NUMA[ ]node|L\d[di]?[ ]cache)      # lscpu
    | .*(?:ServerArgs|Namespace)\(\w+=                              # every flag, with its default
    """
)


def telling_text(body: str) -> str:
    r"""Return a description without its template, dumps, links, loggers' prefixes and repeated lines.

    >>> telling_text("- [x] I searched\n### The bug\nIt hangs <!-- how? -->\ntorch: 2.9.1\nIt hangs")
    'It hangs'
    """
    visible = _LINK.sub("", _HIDDEN.sub("", body[:_MOST_READ]))
    lines = map(_without_prefixes, _DUMP.sub(_unless_more, visible).splitlines())
    kept: dict[str, None] = {}
    for is_pair, group in groupby(filter(None, lines), key=lambda line: bool(_PAIR.match(line))):
        run = list(group)
        if not (is_pair and len(run) >= _DUMP_LINES):
            kept |= dict.fromkeys(line for line in run if not _IN_EVERY_REPORT.match(line))
    text = "\n".join(kept)
    # The error of a long log is at its end.
    return text if len(text) <= _MOST_KEPT else f"{text[: _MOST_KEPT // 2]}\n{text[-_MOST_KEPT // 2 :]}"


def _unless_more(dump: re.Match[str]) -> str:
    """A block with no end, or with a traceback, may hold the rest of the report too."""
    return dump[0] if not dump["end"] or "Traceback" in dump[0] else dump["end"]


def _without_prefixes(whole_line: str) -> str:
    line = whole_line[:_LONGEST_LINE].strip()
    while (prefix := PREFIX.match(line)) and prefix.end():
        line = line[prefix.end() :].strip()
    return line
