"""The issues that a report may repeat: by its words, by its very crash, or as a copy of its text."""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from diagtools.analysis.clues.error_words import has_many_causes, is_generic
from diagtools.facts.crash_site import crash_site
from diagtools.facts.logged_error import Frame
from diagtools.facts.opening import Opening
from diagtools.facts.report import Report
from diagtools.ingest.parse.prose.telling_text import telling_text
from diagtools.tasks.leads.error_text import without_particulars
from diagtools.tasks.leads.report_time import ReportTime
from diagtools.tasks.leads.search_words import Words, terms_in
from diagtools.upstream.tracker.lookups import History, Issue

MOST_SIMILAR = 20
_WORDS = 0.7  # for the root of a part's BM25, against the closeness in time
_START = 200  # characters; a text that starts the same, under the same title, is the same issue
_MOST_WITH_THE_CRASH = 3  # an error that is reported more often, such as a failed check for leaks, has several causes
_MOST_READ = 60
# Shares of the terms of both. The text counts too, since robots and people reuse a title for another bug.
_OF_THE_TITLES, _OF_THE_TEXTS = 0.6, 0.6
_LEAST_TERMS, _MOST_COMPARED = 20, 20


class Twin(NamedTuple):
    """An issue, and how alike it is."""

    score: float
    issue: Issue


def own_issue(history: History, opening: Opening) -> Issue | None:
    """Return the report itself, if the index has it."""
    if opening.engine == history.engine.package and opening.number in history.issues:
        return history.issues[opening.number]  # its title may have been edited
    for issue in history.issues_by_title.get(opening.title, ()):
        if opening.number not in (None, issue.number):
            continue
        if opening.number or history.text_of_issue(issue.number)[:_START] == telling_text(opening.text)[:_START]:
            return issue
    return None


def similar_issues(history: History, words: Words, time: ReportTime, own: Issue | None) -> list[Twin]:
    """Return the issues that share the most words with the report, and are nearest to it in time."""
    in_title = history.scores("issue title", words.all(title_times=2))
    twins = []
    for number, anywhere in history.scores("issue", words.all(title_times=3)).items():
        if (issue := history.issues.get(number)) and issue != own:
            shared = math.sqrt(in_title.get(number, 0)) + math.sqrt(anywhere)
            twins.append(Twin(_WORDS * shared + time.closeness(issue.created), issue))
    return heapq.nlargest(MOST_SIMILAR, twins)


def issues_with_the_crash(history: History, report: Report, words: Words, own: Issue | None) -> list[Issue]:
    """Return the issues that have the same error, from the same line of the same function. `own` is the report."""
    error, site = report.root_error, crash_site(report)
    if error is None or has_many_causes(error) or (is_generic(error.headline) and not (site and site.code)):
        return []
    marks = [words.quote, site.function, site.code] if site else [words.quote]
    marks = [mark for mark in marks if re.search(r"\w", mark or "")]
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
    return twins if len(twins) <= _MOST_WITH_THE_CRASH else []


def _has_frame(text: str, frame: Frame) -> bool:
    place = rf'/{re.escape(frame.file.rpartition("/")[2])}", line \d+, in {re.escape(frame.function)}$'
    return bool(re.search(place, text, re.MULTILINE)) and (frame.code or "").strip() in text


def reposted(history: History, opening: Opening, own: Issue | None, alike: Iterable[Issue]) -> list[Issue]:
    """Return those open issues with the report's title, or among `alike`, that have nearly its title and text.

    People post again when the form seems to hang, or to add a line.
    """
    title = set(terms_in(opening.title))
    issues = dict.fromkeys([*history.issues_by_title.get(opening.title, ()), *alike])
    others = [issue for issue in issues if issue != own and issue.state == "open"]
    others = [issue for issue in others if _overlap(title, set(terms_in(issue.title))) >= _OF_THE_TITLES]
    if not others or len(text := set(terms_in(telling_text(opening.text)))) < _LEAST_TERMS:
        return []
    texts = {issue: set(terms_in(history.text_of_issue(issue.number))) for issue in others[:_MOST_COMPARED]}
    return [issue for issue, terms in texts.items() if _overlap(text, terms) >= _OF_THE_TEXTS]


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other) if one else 0
