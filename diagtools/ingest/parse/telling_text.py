"""The part of an issue or a pull request that sets it apart from the others."""

from __future__ import annotations

import re

from diagtools.ingest.parse.prefixes import PREFIX

_MOST_READ, _MOST_KEPT, _LONGEST_LINE = 200_000, 16_000, 1000
_HIDDEN = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
_LINK = re.compile(r"https?://(?!huggingface\.co/)\S+")  # a link to the hub names a model
_IN_EVERY_REPORT = re.compile(
    r"""(?x)
      [-*][ ]\[[ xX]\]                               # a template's checklist
    | \#{2,4}[ ].{0,40}$                             # and its headings
    | [\w .()/,-]{2,40}:[ ]+(?:v?\d[\w.+-]*|Module[ ]Not[ ]Found)$  # a dump's `torch: 2.9.1`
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
    kept: dict[str, None] = {}
    for whole_line in _LINK.sub("", _HIDDEN.sub("", body[:_MOST_READ])).splitlines():
        line = whole_line[:_LONGEST_LINE].strip()
        while (prefix := PREFIX.match(line)) and prefix.end():
            line = line[prefix.end() :].strip()
        if line and not _IN_EVERY_REPORT.match(line):
            kept[line] = None
    text = "\n".join(kept)
    # The error of a long log is at its end.
    return text if len(text) <= _MOST_KEPT else f"{text[: _MOST_KEPT // 2]}\n{text[-_MOST_KEPT // 2 :]}"
