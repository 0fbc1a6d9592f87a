"""What the engine itself logged about each of its choices."""

from __future__ import annotations

import re

_TOPICS = {
    "all_reduce": re.compile(r"(?i)all.?reduce|symm.?mem|multicast"),
    "all_to_all": re.compile(r"(?i)all.?(?:2|to).?all|a2a|deep.?ep|prepare.?(?:and.?)?finalize"),
    "attention": re.compile(
        r"(?i)(?:attention|attn).{0,40}backend|backend.{0,40}attention|trtllm attention|using \w+ backend"
    ),
}
# A process's name, a level, a time and a file, in any order.
_START_OF_A_LINE = re.compile(r"(?:\x1b\[[\d;]*m|\([^()]*pid=\d+\)|\[[^\[\]]*\]|INFO|WARNING|\d\d-\d\d [\d:]{8}|\s)*")
_NO_REASON = re.compile(r"""File "|DEBUG|ERROR|args[:=]|Config\(|'\w+': """)  # a traceback, or a dump of settings
_LONGEST, _MOST = 300, 4


def logged_reasons(log: str) -> dict[str, tuple[str, ...]]:
    """Return the first few lines on each choice, without their prefixes.

    >>> logged_reasons("[2026-01-01 10:00:00 TP0] Attention backend not specified. Use fa3 backend by default.")
    {'attention': ('Attention backend not specified. Use fa3 backend by default.',)}
    """
    lines = (line for line in log.splitlines() if len(line) < 2 * _LONGEST and not line.startswith("  "))
    said = dict.fromkeys(_START_OF_A_LINE.sub("", line, count=1) for line in lines if not _NO_REASON.search(line))
    found = {choice: [line[:_LONGEST] for line in said if topic.search(line)] for choice, topic in _TOPICS.items()}
    return {choice: tuple(lines[:_MOST]) for choice, lines in found.items() if lines}
