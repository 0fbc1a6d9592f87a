"""What the engine itself logged about each of its choices."""

from __future__ import annotations

import re

from diagtools.ingest.parse.lines.report_lines import Line, split_lines
from diagtools.ingest.read.source import Source

_TOPICS = {
    "all_reduce": re.compile(r"(?i)all.?reduce|symm.?mem|multicast"),
    "all_to_all": re.compile(r"(?i)all.?(?:2|to).?all|a2a|deep.?ep|prepare.?(?:and.?)?finalize"),
    "attention": re.compile(
        r"(?i)(?:attention|attn).{0,40}backend|backend.{0,40}attention|trtllm attention|using \w+ backend"
    ),
}
_NO_REASON = re.compile(r"""File "|args[:=]|Config\(|'\w+': """)  # a traceback, or a dump of settings
_LONGEST, _MOST = 300, 4


def logged_reasons(log: str) -> dict[str, tuple[str, ...]]:
    """Return the first few lines on each choice, without their prefixes.

    >>> logged_reasons("[2026-01-01 10:00:00 TP0] Attention backend not specified. Use fa3 backend by default.")
    {'attention': ('Attention backend not specified. Use fa3 backend by default.',)}
    """
    texts = dict.fromkeys(line.text.strip() for line in split_lines(Source("replay", log)) if _may_be_a_reason(line))
    found = {choice: [text[:_LONGEST] for text in texts if topic.search(text)] for choice, topic in _TOPICS.items()}
    return {choice: tuple(lines[:_MOST]) for choice, lines in found.items() if lines}


def _may_be_a_reason(line: Line) -> bool:
    if line.level in ("DEBUG", "ERROR") or line.text.startswith("  "):  # an indented line is a traceback's code
        return False
    return len(line.text) < 2 * _LONGEST and not _NO_REASON.search(line.text)
