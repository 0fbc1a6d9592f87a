"""The changes between a regression's good and bad release that share most words with the report."""

from __future__ import annotations

import heapq
import math
import re

from diagtools.engines.versions import parse_version, release_of
from diagtools.facts.report import Regression
from diagtools.tasks.leads.search_words import Words
from diagtools.upstream.tracker.lookups import History, Merged

# They are always weak leads, because how often they are right is not measured.
MOST_CULPRITS = 5
# By its title, a change that leaves the engine's code alone: `[CI] Retry`, `docs: typo`.
_HARMLESS = re.compile(r"(?:\[\w+\] ?)?\W?(?:ci|docs?|tests?|readme)\b", re.IGNORECASE)


def changes_between(history: History, regression: Regression) -> list[Merged]:
    """Return the changes that came after the good version, up to the bad one."""
    good, bad = parse_version(regression.good), parse_version(regression.bad)
    if good is None or bad is None or regression.package != history.engine.package:
        return []
    # A dev build has some of the next release's changes.
    last = bad if release_of(regression.bad) else min((tag for tag in history.tags if tag > bad), default=bad)
    return [change for change in history.changes if good < (parse_version(change.release) or good) <= last]


def likeliest(history: History, changes: list[Merged], words: Words) -> list[Merged]:
    """Return the few changes whose title, description and patch fit the report best."""
    commits = [change.commit for change in changes if change.commit]
    pulls = [change.number for change in changes if change.number]
    subjects = history.scores("subject", words.all(title_times=2), commits)
    descriptions = history.scores("description", words.all(title_times=2), pulls)
    patches = history.scores("patch", words.all(title_times=1), commits)

    def score(change: Merged) -> float:
        commit = change.commit or 0
        pull = change.number or 0
        return sum(map(math.sqrt, (subjects.get(commit, 0), descriptions.get(pull, 0), patches.get(commit, 0))))

    fitting = (change for change in changes if score(change) and not _HARMLESS.match(change.title))
    return heapq.nlargest(MOST_CULPRITS, fitting, key=score)
