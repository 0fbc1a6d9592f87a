"""The issues that show the very crash of a report, and not only its words."""

from __future__ import annotations

import re
from collections.abc import Sequence

from diagtools.analysis.clues.error_words import has_many_causes, is_generic
from diagtools.facts.logged_error import Error, Frame
from diagtools.tasks.leads.error_text import without_particulars
from diagtools.tasks.leads.similar_issues import Twin
from diagtools.upstream.tracker.lookups import History, Issue

_MOST_TWINS = 3  # an error that is reported more often, such as a failed check for leaks, has several causes


def issues_with_the_crash(history: History, error: Error, site: Frame | None, similar: Sequence[Twin]) -> list[Issue]:
    """Return the similar issues that have the same error, from the same line of the same function."""
    if has_many_causes(error) or (is_generic(error.headline) and not (site and site.code)):
        return []
    said = [without_particulars(line[:500]) for line in error.gist]
    twins = []
    for _, issue in similar:
        text = history.text_of_issue(issue.number)
        if site and not _has_frame(text, site):
            continue
        lines = [without_particulars(line[:500]).strip("`") for line in text.splitlines()]
        if all(any(line.endswith(one) for line in lines) for one in said):
            twins.append(issue)
    return twins if len(twins) <= _MOST_TWINS else []


def _has_frame(text: str, frame: Frame) -> bool:
    place = rf'/{re.escape(frame.file.rpartition("/")[2])}", line \d+, in {re.escape(frame.function)}$'
    return bool(re.search(place, text, re.MULTILINE)) and (frame.code or "").strip() in text
