"""The issues that a report may repeat."""

from __future__ import annotations

import heapq
import math
from typing import NamedTuple

from diagtools.facts.opening import Opening
from diagtools.ingest.parse.prose.telling_text import telling_text
from diagtools.tasks.leads.report_time import ReportTime
from diagtools.tasks.leads.search_words import Words
from diagtools.upstream.tracker.lookups import History, Issue

MOST_SIMILAR = 20
_WORDS = 0.7  # for the root of a part's BM25, against the closeness in time
_START = 200  # characters; a text that starts the same, under the same title, is the same issue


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
