"""The pull requests that people have tied to an issue, from either side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from diagtools.ingest.parse.prose.references import offered_as_the_fix
from diagtools.ingest.read.source import Source
from diagtools.upstream.tracker.lookups import History, Issue

Link = Literal["claims", "offered", "names"]  # the strongest first
LINK_IN_WORDS: dict[Link, str] = {
    "claims": "It says that it fixes this issue.",
    "offered": "The issue's thread offers it as the fix.",
    "names": "It names this issue.",
}
_MOST_ISSUES_NAMED = 2  # with more it is a list, such as of tests that are turned off


def linked_pulls(history: History, own: Issue | None, sources: Sequence[Source]) -> dict[int, Link]:
    """Return each pull request's strongest link to the report. `own` is the report itself, if the index has it."""
    mentions = history.mentions_of(own.number) if own else []
    links: dict[int, Link] = {one.pull: "names" for one in mentions if one.issues_named <= _MOST_ISSUES_NAMED}
    for source in sources:
        links |= dict.fromkeys(offered_as_the_fix(source.text, history.engine.repository), "offered")
    claiming = [one.pull for one in mentions if one.claims] + (history.pulls_that_close(own.number) if own else [])
    return links | dict.fromkeys(claiming, "claims")
