"""Take a report's title and the reporter's text from its parts."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from diagtools.facts.opening import Opening
from diagtools.ingest.parse.lines.prefixes import PREFIX
from diagtools.ingest.read.source import Source
from diagtools.util.lazy_pattern import lazy_pattern

_MOST_KEPT = 100_000
_LONGEST_TITLE = 256  # as on GitHub
_NO_TITLE = lazy_pattern(r"##|```|<|Traceback|Collecting environment|[$=]|\s")


def opening_of(sources: Sequence[Source]) -> Opening:
    r"""Return the words of the opening post. In a paste, a first line that stands alone is taken as the title.

    >>> opening_of([Source("report", "# [Bug] It hangs\n\nAfter an hour.")]).title
    '[Bug] It hangs'
    """
    text = "\n".join(_ends_of(source.text) for source in sources if not source.post)
    if issue := next((source.issue for source in sources if source.issue), None):
        return dataclasses.replace(issue, text=_ends_of(text))
    first, second, *_ = [*text.lstrip("\r\n").split("\n", 2), ""]
    if second.strip() or len(first) > _LONGEST_TITLE or _NO_TITLE.match(first) or PREFIX.match(first):
        return Opening(text=_ends_of(text))
    return Opening(first.removeprefix("# ").strip(), _ends_of(text.replace(first, "", 1)))


def _ends_of(text: str) -> str:
    return text if len(text) <= _MOST_KEPT else f"{text[: _MOST_KEPT // 2]}\n{text[-_MOST_KEPT // 2 :]}"
