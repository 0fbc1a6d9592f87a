"""The issues that show the very crash of a report, and not only its words."""

from __future__ import annotations

import re

from diagtools.analysis.clues.error_words import has_many_causes, is_generic
from diagtools.facts.crash_site import crash_site
from diagtools.facts.logged_error import Frame
from diagtools.facts.report import Report
from diagtools.tasks.leads.error_text import without_particulars
from diagtools.tasks.leads.search_words import Words
from diagtools.upstream.tracker.lookups import History, Issue

_MOST_TWINS = 3  # an error that is reported more often, such as a failed check for leaks, has several causes
_MOST_READ = 60


def issues_with_the_crash(history: History, report: Report, words: Words, own: Issue | None) -> list[Issue]:
    """Return the issues that have the same error, from the same line of the same function. `own` is the report."""
    error, site = report.root_error, crash_site(report)
    if error is None or has_many_causes(error) or (is_generic(error.headline) and not (site and site.code)):
        return []
    marks = [mark for mark in (words.quote, site and site.function, site and site.code) if re.search(r"\w", mark or "")]
    having = history.rows_with("issue", *map(str, marks)) if marks else set()
    if len(having) > _MOST_READ:
        return []
    said = [without_particulars(line[:500]) for line in error.gist]
    twins = []
    for issue in (history.issues[number] for number in sorted(having) if number in history.issues):
        text = history.text_of_issue(issue.number)
        if issue == own or (site and not _has_frame(text, site)):
            continue
        start = (error.type or "").rpartition(".")[2]
        lines = [line for line in text.splitlines() if start in line or error.telling_line]
        lines = [without_particulars(line[:500]).strip("`") for line in lines]
        if all(any(line.endswith(one) for line in lines) for one in said):
            twins.append(issue)
    return twins if len(twins) <= _MOST_TWINS else []


def _has_frame(text: str, frame: Frame) -> bool:
    place = rf'/{re.escape(frame.file.rpartition("/")[2])}", line \d+, in {re.escape(frame.function)}$'
    return bool(re.search(place, text, re.MULTILINE)) and (frame.code or "").strip() in text
