"""The open issues of which a report is a copy. People post again when the form seems to hang, or to add a line."""

from __future__ import annotations

from collections.abc import Iterable

from diagtools.facts.opening import Opening
from diagtools.ingest.parse.prose.telling_text import telling_text
from diagtools.tasks.leads.search_words import terms_in
from diagtools.upstream.tracker.lookups import History, Issue

# Shares of the terms of both. The text counts too, since robots and people reuse a title for another bug.
_OF_THE_TITLES, _OF_THE_TEXTS = 0.6, 0.6
_LEAST_TERMS, _MOST_COMPARED = 20, 20


def reposted(history: History, opening: Opening, own: Issue | None, alike: Iterable[Issue]) -> list[Issue]:
    """Return those open issues with the report's title, or among `alike`, that have nearly its title and text."""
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
